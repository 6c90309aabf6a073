name: payments-replies-lost
description: >-
  When the storage API does the work but its replies are lost, the consumer starts no retry storm,
  and each callback is booked once. The queues drain in time.

vars:
  consumer: system.slice/payment-consumer.service  # the cgroup of the queue's consumer
  storage: 127.0.0.1:9000  # the storage API, as the consumer dials it
  # Gives the number of bookings as `entries`. Only this experiment may add any while it runs.
  ledger: http://127.0.0.1:9000/ledger
  late: 30s  # how long after the fault a booking may still come
  amplification: 3  # the most writes in the fault, as a multiple of the usual number
  duration: 20s  # how long replies are lost

  callbacks: http://127.0.0.1:8080/callbacks  # where the payment provider calls back
  # A callback about a new payment. These are really booked, so use a test account.
  callback: '{"payment": "{{id}}", "sequence": 1, "status": "captured"}'
  rate: 10/s  # of those callbacks
  baseline: 20s  # how long the steady state is measured
  abort_errors: 50%  # the share of refused callbacks that ends the run

  # Each gives the depth of a queue as `messages`, as RabbitMQ's management API does.
  queue: http://guest:guest@127.0.0.1:15672/api/queues/%2F/callbacks
  dead_letters: http://guest:guest@127.0.0.1:15672/api/queues/%2F/dead-letters
  backlog: 20  # the most messages in a queue that counts as drained
  drain: 1m  # how soon after the fault both queues must have drained

  # A program that is given the next three values, and fails if the stores disagree.
  compare: experiments/payments/compare_stores.py
  accepted: http://127.0.0.1:8080/payments  # the receiver's store
  stored: http://127.0.0.1:9000/payments  # the storage API's
  patience: 60  # the seconds that the second may take to catch up

probes:
  callbacks:
    http: "${callbacks}"
    headers: {Content-Type: application/json}
    body: "${callback}"
    rate: "${rate}"
  queue: {http: "${queue}", value: messages, rate: 5/s}
  dead_letters: {http: "${dead_letters}", value: messages, rate: 5/s}
  writes: {calls: {target: {cgroup: "${consumer}"}, peer: "${storage}"}}
  ledger: {http: "${ledger}", value: entries, rate: 10/s}

baseline: "${baseline}"
recovery: "${drain}"
steady:
  - callbacks.failures == 0
  - queue.value <= ${backlog}
  - dead_letters.value <= ${backlog}
abort:
  - callbacks.errors > ${abort_errors}

steps:
  - name: lose the storage API's replies
    fault: http.lose
    target: {cgroup: "${consumer}"}
    peer: "${storage}"
    for: "${duration}"
    expect:
      - callbacks.failures == 0
      - idempotent: {effects: ledger, per: callbacks, within: "${late}"}
      # A queue delivers a callback again for as long as the fault lasts. So the bound is on
      # the load that results, and not on the attempts for one callback.
      - writes.count <= ${amplification}x baseline

  - name: compare the stores
    run: ["${compare}", "${accepted}", "${stored}", "${patience}"]
