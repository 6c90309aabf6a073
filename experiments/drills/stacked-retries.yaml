name: stacked-retries
description: >-
  The retries of two levels do not multiply. A request enters at the outer level, and attempts are
  counted where the inner one calls a failing dependency. Clients get errors throughout.
vars:
  url: http://127.0.0.1:8080/             # what a client asks for
  service: system.slice/checkout.service  # the cgroup of the inner level
  dependency: 127.0.0.1:9000              # what it calls
  most: 3                                 # attempts for one request, over both levels
  rate: 20/s                              # of the load
  patience: 3s                            # how long a client waits
  success: 99%                            # the least share of requests that succeed
  abort_latency: 2s                       # the median latency that ends the run
  baseline: 10s                           # how long the steady state is measured
  duration: 20s                           # of each fault
  recovery: 30s                           # how long the steady state may take to return

probes:
  shop: {http: "${url}", rate: "${rate}", timeout: "${patience}"}
  calls: {calls: {target: {cgroup: "${service}"}, peer: "${dependency}"}}

steady:
  - "shop.success >= ${success}"
abort:
  - "shop.p50 > ${abort_latency}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: dependency-fails
    fault: http.error
    status: 503
    target: {cgroup: "${service}"}
    peer: "${dependency}"
    for: "${duration}"
    expect:
      - retry: {calls: calls, per: shop, at_most: "${most}"}
