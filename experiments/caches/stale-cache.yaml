name: stale-cache
description: >-
  While its source answers with errors or refuses connections, the cache serves its old copy.
  Fresh answers return with the source.
vars:
  url: http://127.0.0.1:8080/        # what a client asks for
  cache: system.slice/nginx.service  # the cgroup of the cache
  source: 127.0.0.1:9000             # where it fetches from
  stale: "X-Cache-Status: STALE"     # the header of an old copy
  lifetime: 5s                       # how long a copy counts as fresh
  rate: 50/s                         # of the load
  patience: 2s                       # how long a client waits
  success: 99%                       # the least share of requests that succeed
  abort_errors: 50%                  # the share of errors that ends the run
  baseline: 10s                      # how long the steady state is measured
  duration: 20s                      # of each fault
  recovery: 30s                      # how long the steady state may take to return

probes:
  shop: {http: "${url}", rate: "${rate}", timeout: "${patience}"}

steady:
  - "shop.success >= ${success}"
abort:
  - "shop.errors > ${abort_errors}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: source-fails
    fault: http.error
    status: 503
    target: {cgroup: "${cache}"}
    peer: "${source}"
    for: "${duration}"
    settle: "${lifetime}"
    expect: &served-stale
      - fallback: {probe: shop, header: "${stale}", back_within: "${recovery}"}
      - "shop.success >= ${success}"

  - name: source-down
    fault: net.refuse
    target: {cgroup: "${cache}"}
    peer: "${source}"
    for: "${duration}"
    settle: "${lifetime}"
    expect: *served-stale
