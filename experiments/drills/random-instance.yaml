name: random-instance
description: >-
  Clients do not notice the death of one instance, drawn at random. Outside office hours the first
  step fails, and nothing is killed.
vars:
  url: http://127.0.0.1:8080/             # what a client asks for
  # the cgroup that holds them all
  instances: system.slice/system-checkout.slice
  process: checkout                       # the name of an instance's process
  days: 12345                             # office days: 1 is Monday, 7 is Sunday
  opens: 9                                # the first office hour, in local time
  closes: 16                              # the first hour after them, up to 24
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
  - name: office-hours
    run:
      - sh
      - -c
      - |
        set -- "$1" "$2" "$3" $(date '+%u %H')
        case $1 in
          *[!1-7,\ ]*) echo "days takes the digits 1 to 7, such as 12345"; exit 2 ;;
          *$4*) [ "$5" -ge "$2" ] && [ "$5" -lt "$3" ] && exit 0 ;;
        esac
        echo "it is outside office hours"
        exit 1
      - sh
      - "${days}"
      - "${opens}"
      - "${closes}"

  - name: instance-dies
    fault: process.kill
    target: {cgroup: "${instances}", process: "${process}"}
    count: 1
    for: "${duration}"
    expect:
      - "shop.success >= ${success}"
