name: expired-certificate
description: >-
  The caller refuses a dependency's expired certificate, and gives its clients the degraded answer.
  The real one returns with a valid certificate, with no restart.
vars:
  url: http://127.0.0.1:8080/             # what a client asks for
  service: system.slice/checkout.service  # the cgroup of the caller
  dependency: 127.0.0.1:9443              # what it calls over TLS
  ca_cert: staging-ca.pem                 # an authority that the caller trusts
  ca_key: staging-ca.key                  # that authority's key
  # the authority of the dependency's real certificate, if that is another
  real_ca: /etc/ssl/certs/ca-certificates.crt
  degraded: fallback                      # a pattern for the degraded answer's body
  failover: 2s                            # how long the switch may take
  rate: 50/s                              # of the load
  patience: 2s                            # how long a client waits
  success: 99%                            # the least share of requests that succeed
  abort_errors: 50%                       # the share of errors that ends the run
  baseline: 10s                           # how long the steady state is measured
  duration: 20s                           # of each fault
  recovery: 30s                           # how long the steady state may take to return

probes:
  shop: {http: "${url}", rate: "${rate}", timeout: "${patience}"}

steady:
  - "shop.success >= ${success}"
abort:
  - "shop.errors > ${abort_errors}"

baseline: "${baseline}"
recovery: "${recovery}"

steps:
  # If Squall cannot verify the real certificate, a caller that takes any certificate is cut off
  # too, and seems to have refused.
  - name: certificate-expires
    fault: tls.certificate
    problem: expired
    ca: {cert: "${ca_cert}", key: "${ca_key}", upstream: "${real_ca}"}
    target: {cgroup: "${service}"}
    peer: "${dependency}"
    for: "${duration}"
    settle: "${failover}"
    expect:
      - fallback: {probe: shop, body: "${degraded}", back_within: "${recovery}"}
      - "shop.success >= ${success}"
