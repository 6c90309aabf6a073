name: checkout-duty-killed
description: >-
  No order is lost when the duty service dies: checkout uses its own copy of the duties until the
  service is back. Something else, such as systemd, must restart it.
vars:
  checkout: http://127.0.0.1:8080/checkout        # a request that needs the duty
  duty_service: system.slice/duty.service         # the duty service's cgroup
  degraded: '"source":\s*"copy"'                  # marks an answer from checkout's copy
  success: 99.9%                                  # the promised share of orders that succeed
  p95: 30ms                                       # the promised latency
  abort_below: 50%                                # the share of successes that ends the run
  rate: 100/s                                     # the load; 99.9% takes 1,000 orders to judge
  baseline: 15s                                   # how long the promise is measured beforehand
  step: 20s                                       # how long the kill is watched
  recovery: 30s                                   # how soon live answers must be back

probes:
  checkout: {http: "${checkout}", rate: "${rate}", timeout: 2s}

steady:
  - "checkout.success >= ${success}"
  - "checkout.p95 < ${p95}"
abort:
  - "checkout.success < ${abort_below} over 1s"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: kill the duty service
    fault: process.kill
    target: {cgroup: "${duty_service}"}
    count: all
    for: "${step}"
    expect:
      - "checkout.success >= ${success}"
      - "checkout.p95 < ${p95}"
      # The restart may be quick, so few orders need get the copy.
      - fallback: {probe: checkout, body: "${degraded}", share: 0.1%, back_within: "${recovery}"}
