name: timeout-reload
description: >-
  A shorter timeout comes into force by a reload, during which no request fails. The timeout is
  measured on a hung dependency, before and after.
vars:
  url: http://127.0.0.1:8080/             # what a client asks for
  service: system.slice/haproxy.service   # the cgroup of the caller
  dependency: 127.0.0.1:9000              # what it calls
  # a shell command that sets and reloads it
  reload: /usr/local/bin/set-timeout 200ms
  restore: /usr/local/bin/set-timeout 1s  # one that puts the old timeout back
  old: 1200ms                             # a little above the old timeout
  new: 300ms                              # a little above the new one
  reload_time: 5s                         # how long the reload may take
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
  - name: old-timeout
    fault: http.delay
    delay: "${patience}"
    target: {cgroup: "${service}"}
    peer: "${dependency}"
    for: "${duration}"
    expect:
      - timeout: {calls: calls, within: "${old}"}
      # Otherwise the last step would pass with no reload at all.
      - "shop.max > ${new}"

  - name: reload
    parallel:
      - run: [sh, -c, "${reload}"]
      - wait: "${reload_time}"
    expect:
      - shop.failures == 0

  - name: new-timeout
    fault: http.delay
    delay: "${patience}"
    target: {cgroup: "${service}"}
    peer: "${dependency}"
    for: "${duration}"
    expect:
      - timeout: {calls: calls, within: "${new}"}

rollback:
  - run: [sh, -c, "${restore}"]
