name: payments-consumer-killed
description: >-
  A consumer that is killed in the middle of its work loses no callback. It is restarted, and the
  queues drain in time.

vars:
  consumer: system.slice/payment-consumer.service  # the cgroup of the queue's consumer
  duration: 20s  # how long the kill is watched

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
  drain: 1m  # how soon after the kill both queues must have drained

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
  - name: kill the consumer
    fault: process.kill
    target: {cgroup: "${consumer}"}
    count: all
    for: "${duration}"
    expect:
      - callbacks.failures == 0

  - name: compare the stores
    run: ["${compare}", "${accepted}", "${stored}", "${patience}"]
