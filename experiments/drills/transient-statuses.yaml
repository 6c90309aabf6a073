name: transient-statuses
description: >-
  A call that gets 404, 408, 429, 502, 503 or 504 is tried again, a bounded number of times. One
  that gets 400, 401 or 403 is not. Clients get errors throughout.
vars:
  url: http://127.0.0.1:8080/             # what a client asks for
  service: system.slice/checkout.service  # the cgroup of the caller
  dependency: 127.0.0.1:9000              # what it calls
  fewest: 2                               # attempts before a request is given up
  most: 3                                 # attempts for one request
  rate: 20/s                              # of the load
  patience: 3s                            # how long a client waits
  success: 99%                            # the least share of requests that succeed
  abort_latency: 2s                       # the median latency that ends the run
  baseline: 10s                           # how long the steady state is measured
  duration: 5s                            # of each fault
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
  - name: retry-404
    fault: http.error
    status: 404
    target: &caller {cgroup: "${service}"}
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: &retried
      - retry: {calls: calls, per: shop, at_least: "${fewest}", at_most: "${most}"}

  - name: retry-408
    fault: http.error
    status: 408
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *retried

  - name: retry-429
    fault: http.error
    status: 429
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *retried

  - name: retry-502
    fault: http.error
    status: 502
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *retried

  - name: retry-503
    fault: http.error
    status: 503
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *retried

  - name: retry-504
    fault: http.error
    status: 504
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *retried

  - name: give-up-400
    fault: http.error
    status: 400
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: &given-up
      - retry: {calls: calls, per: shop, at_most: 1}

  - name: give-up-401
    fault: http.error
    status: 401
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *given-up

  - name: give-up-403
    fault: http.error
    status: 403
    target: *caller
    peer: "${dependency}"
    for: "${duration}"
    on_fail: continue
    expect: *given-up
