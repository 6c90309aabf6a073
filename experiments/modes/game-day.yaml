name: modes-game-day
description: >-
  Each criticality mode does what it is for. In orange, orders go through and a banner stands in for the
  optional features, whose service is frozen. In red, the front serves a static copy that nobody may
  cache, and sends nothing to the frozen backend. Then green brings everything back.
vars:
  switch: /usr/local/bin/shop-mode                   # a program that is given green, orange or red
  page: http://127.0.0.1:8080/                       # a page with an optional feature
  order: http://127.0.0.1:8080/order                 # takes a test order by POST
  order_body: '{"product": "tea"}'                   # that order, in JSON
  feature: recommended                               # matches the page with its optional feature
  banner: '"banner"'                                 # matches the page with orange's banner
  static: Ordering is closed                         # matches red's static copy
  no_cache: "Cache-Control: no-cache|no-store"       # a header that only the static copy has
  front_service: system.slice/nginx.service          # the cgroup of the proxy in front
  backend_service: system.slice/storefront.service   # the backend's cgroup
  backend: 127.0.0.1:9000                            # the backend, as the front dials it
  optional_service: system.slice/recommender.service # the cgroup of the feature's service
  optional: 127.0.0.1:9100                           # that service, as the backend dials it
  success: 99%                                       # the share of answers that must be right
  abort_below: 50%                                   # the share of pages served that ends the run
  rate: 10/s                                         # of each of the four probes that send requests
  baseline: 15s                                      # how long green is measured beforehand
  takes_effect: 5s                                   # how long a switch may take to act
  step: 20s                                          # how long each service is frozen
  red_for: 30s                                       # must be above takes_effect plus step
  recovery: 30s                                      # how soon green must be whole again

probes:
  page: {http: "${page}", rate: "${rate}"}
  feature: {http: "${page}", rate: "${rate}", expect_body: "${feature}"}
  banner: {http: "${page}", rate: "${rate}", expect_body: "${banner}"}
  order:
    http: "${order}"
    headers: {Content-Type: application/json}
    body: "${order_body}"
    rate: "${rate}"
  optional_calls: {calls: {target: {cgroup: "${backend_service}"}, peer: "${optional}"}}
  backend_calls: {calls: {target: {cgroup: "${front_service}"}, peer: "${backend}"}}

# This is green.
steady:
  - "feature.success >= ${success}"
  - "order.success >= ${success}"
  - banner.success == 0%
  # With a wrong address, the counts of 0 below would prove nothing.
  - optional_calls.count > 0
  - backend_calls.count > 0
abort:
  - "page.success < ${abort_below} over 1s"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: switch to orange
    run: ["${switch}", orange]

  - name: orange
    after: "${takes_effect}"
    fault: process.pause
    target: {cgroup: "${optional_service}"}
    count: all
    for: "${step}"
    expect:
      - "order.success >= ${success}"
      - "banner.success >= ${success}"
      - feature.success == 0%
      - optional_calls.count == 0

  - name: switch to red
    run: ["${switch}", red]

  # The fallback checks wait for the real page to return, so green cannot be a later step.
  - name: red and back
    on_fail: continue
    parallel:
      - name: red
        after: "${takes_effect}"
        fault: process.pause
        target: {cgroup: "${backend_service}"}
        count: all
        for: "${step}"
        expect:
          - backend_calls.count == 0
          - "page.success >= ${success}"
          - fallback: {probe: page, body: "${static}", share: "${success}", back_within: "${recovery}"}
          - fallback: {probe: page, header: "${no_cache}", share: "${success}", back_within: "${recovery}"}

      - name: switch to green
        after: "${red_for}"
        run: ["${switch}", green]

rollback:
  - name: leave the shop in green
    run: ["${switch}", green]
