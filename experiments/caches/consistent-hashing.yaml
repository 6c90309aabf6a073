name: consistent-hashing
description: >-
  When a cache node dies, its keys move to the other nodes and no other key moves. The node must
  stay down for the duration. Needs curl 7.84 or later.
vars:
  url: http://127.0.0.1:8080/item/1       # what a client asks for
  # the keys to follow, as a range of curl's
  keys: "http://127.0.0.1:8080/item/[1-200]"
  header: X-Node                          # the reply header that names a key's node
  node: system.slice/cache-1.service      # the cgroup of the node that dies
  restart: systemctl start cache-1        # a shell command that brings it back
  owners: squall-key-owners.txt           # a scratch file, overwritten and then removed
  failover: 5s                            # how long the balancer may take to notice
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
  - name: note-owners
    run:
      - sh
      - -c
      - curl -fsS --fail-early -o /dev/null -w "%header{$2}\n" "$1" > "$3" && grep -q . "$3"
      - sh
      - "${keys}"
      - "${header}"
      - "${owners}"

  - name: node-dies
    fault: process.kill
    target: {cgroup: "${node}"}
    count: all
    for: "${duration}"
    settle: "${failover}"
    expect:
      - "shop.success >= ${success}"

  # Status 2: a key got no answer. 3: keys left several nodes. 4: no key moved.
  - name: only-its-keys-moved
    run:
      - sh
      - -c
      - |
        now=$(curl -fsS --fail-early -o /dev/null -w "%header{$2}\n" "$1") || exit 2
        printf '%s\n' "$now" | paste "$3" - | awk -F '\t' '
          $1 != $2 { moved++; if (!left[$1]++) nodes++ }
          END {
            printf "%d of %d keys moved, from %d of the nodes\n", moved, NR, nodes
            exit (nodes > 1 ? 3 : nodes == 0 ? 4 : 0)
          }'
      - sh
      - "${keys}"
      - "${header}"
      - "${owners}"

rollback:
  - run: [sh, -c, "${restart}"]
  - run: [rm, -f, --, "${owners}"]
