name: bad-release
description: >-
  A release that fails its clients is rolled back in time, with nobody's help.
vars:
  url: http://127.0.0.1:8080/            # what a client asks for
  release: /usr/local/bin/deploy broken  # a shell command that starts the bad release
  restore: /usr/local/bin/deploy stable  # one that puts the good release back
  rolled_back: 30s                       # how soon after its start it must be gone
  rate: 50/s                             # of the load
  patience: 3s                           # how long a client waits
  success: 99%                           # the least share of requests that succeed
  abort_latency: 2s                      # the median latency that ends the run
  baseline: 10s                          # how long the steady state is measured
  duration: 1m                           # how long the release is watched
  recovery: 30s                          # how long the steady state may take to return

probes:
  shop: {http: "${url}", rate: "${rate}", timeout: "${patience}"}

steady:
  - "shop.success >= ${success}"
abort:
  - "shop.p50 > ${abort_latency}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - parallel:
      - name: release
        run: [sh, -c, "${release}"]

      # A release that never reached a client proves nothing.
      - name: goes-live
        wait: "${rolled_back}"
        expect:
          - shop.failures > 0

      - name: is-rolled-back
        wait: "${duration}"
        settle: "${rolled_back}"
        expect:
          - "shop.success >= ${success}"

rollback:
  - run: [sh, -c, "${restore}"]
