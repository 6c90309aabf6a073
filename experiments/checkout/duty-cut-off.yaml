name: checkout-duty-cut-off
description: >-
  When the network to the duty service drops everything, checkout gives up on its calls in time and
  keeps its promise from its own copy of the duties.
vars:
  checkout: http://127.0.0.1:8080/checkout        # a request that needs the duty
  checkout_service: system.slice/checkout.service # checkout's cgroup
  duty: 127.0.0.1:9000                            # the duty service, as checkout dials it
  degraded: '"source":\s*"copy"'                  # marks an answer from checkout's copy
  gives_up_within: 30ms                           # a little above checkout's timeout
  success: 99.9%                                  # the promised share of orders that succeed
  p95: 30ms                                       # the promised latency
  abort_below: 50%                                # the share of successes that ends the run
  rate: 100/s                                     # the load; 99.9% takes 1,000 orders to judge
  baseline: 15s                                   # how long the promise is measured beforehand
  step: 20s                                       # how long the fault lasts
  settle: 2s                                      # how long the protection may take to act
  recovery: 30s                                   # how soon live answers must be back

probes:
  checkout: {http: "${checkout}", rate: "${rate}", timeout: 2s}
  duty: {calls: {target: {cgroup: "${checkout_service}"}, peer: "${duty}"}}

steady:
  - "checkout.success >= ${success}"
  - "checkout.p95 < ${p95}"
abort:
  - "checkout.success < ${abort_below} over 1s"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: throughout
    parallel:
      - name: cut off
        fault: net.partition
        target: {cgroup: "${checkout_service}"}
        peer: "${duty}"
        for: "${step}"
        settle: "${settle}"
        expect:
          - "checkout.p95 < ${p95}"
          - fallback: {probe: checkout, body: "${degraded}", back_within: "${recovery}"}
    # Out of reach of `settle`: orders are lost, and most calls hang, before a breaker opens.
    expect:
      - "checkout.success >= ${success}"
      - timeout: {calls: duty, within: "${gives_up_within}"}
