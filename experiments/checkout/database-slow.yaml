name: checkout-database-slow
description: >-
  Checkout keeps its promise while the duty service's database is slower than the promise allows, yet
  quick enough to slip under a careless timeout.
vars:
  checkout: http://127.0.0.1:8080/checkout        # a request that needs the duty
  duty_service: system.slice/duty.service         # the duty service's cgroup
  database: 127.0.0.1:6379                        # the database, as the duty service dials it
  delay: 60ms                                     # added to each round trip
  degraded: '"source":\s*"memory"'                # marks an answer from the duty service's memory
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
      - name: slow database
        fault: net.delay
        delay: "${delay}"
        target: {cgroup: "${duty_service}"}
        peer: "${database}"
        for: "${step}"
        settle: "${settle}"
        expect:
          - "checkout.p95 < ${p95}"
          - fallback: {probe: checkout, body: "${degraded}", back_within: "${recovery}"}
    # Out of reach of `settle`: no order may be lost at the start either.
    expect:
      - "checkout.success >= ${success}"
