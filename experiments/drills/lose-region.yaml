name: lose-region
description: >-
  When no service can reach a region's addresses, the standby region serves by itself. Clients go
  back once the first region returns.
vars:
  url: http://127.0.0.1:8080/  # what a client asks for
  services: shop.slice         # the cgroup of the balancer and the standby
  region: 10.1.0.0/16          # the addresses of the region that is lost
  standby: "X-Region: west"    # the header of the standby's answers
  failover: 5s                 # how long the switch may take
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
abort:
  - "shop.errors > ${abort_errors}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  - name: region-lost
    fault: net.partition
    target: {cgroup: "${services}"}
    peer: "${region}"
    for: "${duration}"
    settle: "${failover}"
    expect:
      - "shop.success >= ${success}"
      - fallback: {probe: shop, header: "${standby}", back_within: "${recovery}"}
