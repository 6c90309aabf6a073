name: lose-one-backend
description: The shop keeps answering while one of its two backends is slow, cut off or dead.
vars:
  shop: http://127.0.0.1:8080/
  backend: 10.77.1.2:80

probes:
  shop:
    http: "${shop}"
    rate: 100/s
    timeout: 1s

steady:
  - shop.success >= 99%
  - shop.p95 < 100ms
abort:
  - shop.success < 20% over 1s

baseline: 2s
recovery: 10s

steps:
  - name: slow
    fault: net.delay
    delay: 400ms
    target: {cgroup: shop/haproxy}
    peer: "${backend}"
    for: 3s
    expect: &unharmed
      - shop.success >= 99%
      - shop.p95 < 300ms

  - name: cut-off
    fault: net.partition
    target: {cgroup: shop/haproxy}
    peer: "${backend}"
    for: 3s
    expect: *unharmed

  - name: dead
    fault: process.kill
    target: {cgroup: shop/backend-a, process: nginx}
    for: 3s
    expect: *unharmed
