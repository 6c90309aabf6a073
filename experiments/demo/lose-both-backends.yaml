name: lose-both-backends
description: Asks for five minutes without any backend. The abort rule will not stand for it.
vars:
  shop: http://127.0.0.1:8080/

probes:
  shop:
    http: "${shop}"
    rate: 100/s
    timeout: 1s

steady:
  - shop.success >= 99%
abort:
  - shop.success < 50% over 1s

baseline: 2s

steps:
  - name: cut-off
    fault: net.partition
    target: {cgroup: shop/haproxy}
    peer: ":80"
    for: 5m
