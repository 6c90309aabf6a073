name: payments-broker-reset
description: >-
  The receiver and the consumer both reconnect after their connections to the broker are reset.
  Every callback that was accepted meanwhile is stored, and the queues drain in time.

vars:
  consumer: system.slice/payment-consumer.service  # the cgroup of the queue's consumer
  receiver: system.slice/payment-receiver.service  # the cgroup of the service that publishes
  broker: 127.0.0.1:5672  # RabbitMQ, as those two dial it
  duration: 20s  # how long every connection is reset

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

baseline: "${baseline}"
recovery: "${drain}"
steady:
  - callbacks.failures == 0
  - queue.value <= ${backlog}
  - dead_letters.value <= ${backlog}
abort:
  - callbacks.errors > ${abort_errors}

steps:
  - parallel:
      - name: reset the receiver's connections
        fault: net.reset
        target: {cgroup: "${receiver}"}
        peer: "${broker}"
        for: "${duration}"
        expect:
          - callbacks.failures == 0
      - name: reset the consumer's connections
        fault: net.reset
        target: {cgroup: "${consumer}"}
        peer: "${broker}"
        for: "${duration}"

  - name: compare the stores
    run: ["${compare}", "${accepted}", "${stored}", "${patience}"]
