name: checkout-feed-stalls
description: >-
  When the feed of duty rates stalls, the old rates go on being served, and are marked as old. Fresh
  ones return with the feed. Let the step outlast every expiry that the rates have.
vars:
  checkout: http://127.0.0.1:8080/checkout        # a request that needs the duty
  feed_service: system.slice/duty-feed.service    # the feed's cgroup
  degraded: '"source":\s*"stale"'                 # marks an answer from old rates
  stale_after: 5s                                 # by when the rates count as old
  success: 99.9%                                  # the promised share of orders that succeed
  p95: 30ms                                       # the promised latency
  abort_below: 50%                                # the share of successes that ends the run
  rate: 100/s                                     # the load; 99.9% takes 1,000 orders to judge
  baseline: 15s                                   # how long the promise is measured beforehand
  step: 20s                                       # how long the fault lasts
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
      - name: stall the feed
        fault: process.pause
        target: {cgroup: "${feed_service}"}
        count: all
        for: "${step}"
        settle: "${stale_after}"
        expect:
          - "checkout.p95 < ${p95}"
          - fallback: {probe: checkout, body: "${degraded}", back_within: "${recovery}"}
    # Out of reach of `settle`: no order may be lost at the start either.
    expect:
      - "checkout.success >= ${success}"
