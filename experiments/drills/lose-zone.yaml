name: lose-zone
description: >-
  When every service of a zone falls silent, the other zones carry the load, and clients soon stop
  waiting for the lost one.
vars:
  url: http://127.0.0.1:8080/  # what a client asks for
  zone: zone-a.slice           # the cgroup that holds the zone's services
  failover: 5s                 # how long the balancer may take to notice
  latency: 200ms               # the limit of p90 from then on
  rate: 50/s                   # of the load
  patience: 2s                 # how long a client waits
  success: 99%                 # the least share of requests that succeed
  abort_errors: 50%            # the share of errors that ends the run
  baseline: 10s                # how long the steady state is measured
  duration: 20s                # of each fault
  recovery: 30s                # how long the steady state may take to return

probes:
  shop: {http: "${url}", rate: "${rate}", timeout: "${patience}"}

steady:
  - "shop.success >= ${success}"
  - "shop.p90 < ${latency}"
abort:
  - "shop.errors > ${abort_errors}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: zone-lost
    fault: net.partition
    target: {cgroup: "${zone}"}
    for: "${duration}"
    settle: "${failover}"
    expect:
      - "shop.success >= ${success}"
      - "shop.p90 < ${latency}"
