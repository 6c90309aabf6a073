name: replica-outlasts-feed
description: >-
  A replica goes on serving while the feed that fills the cache stalls, and while it has lost its
  primary. Afterwards its data is fresh again.
vars:
  url: http://127.0.0.1:8080/prices       # what a client asks for
  age: age                                # the reply's JSON field with the data's age
  fresh: 5                                # the age below which data is fresh
  feed: system.slice/price-feed.service   # the cgroup of what writes to the primary
  # the cgroup of the replica
  replica: system.slice/redis-server.service
  primary: 10.0.0.5:6379                  # where it replicates from
  rate: 50/s                              # of the load
  patience: 2s                            # how long a client waits
  success: 99%                            # the least share of requests that succeed
  abort_errors: 50%                       # the share of errors that ends the run
  baseline: 10s                           # how long the steady state is measured
  duration: 20s                           # of each fault
  recovery: 30s                           # how long the steady state may take to return

probes:
  shop: {http: "${url}", rate: "${rate}", timeout: "${patience}", value: "${age}"}

steady:
  - "shop.success >= ${success}"
  - "shop.value < ${fresh}"
abort:
  - "shop.errors > ${abort_errors}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: feed-stalls
    fault: process.pause
    target: {cgroup: "${feed}"}
    for: "${duration}"
    expect:
      - "shop.success >= ${success}"

  - name: primary-lost
    fault: net.reset
    target: {cgroup: "${replica}"}
    peer: "${primary}"
    for: "${duration}"
    expect:
      - "shop.success >= ${success}"
