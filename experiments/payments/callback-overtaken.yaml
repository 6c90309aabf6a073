name: payments-callback-overtaken
description: >-
  A payment's first callback is held on its way to the storage API while its second goes by. The
  late one does not overwrite the newer, so the stores still agree.

vars:
  consumer: system.slice/payment-consumer.service  # the cgroup of the queue's consumer
  storage: 127.0.0.1:9000  # the storage API, as the consumer dials it
  # Two callbacks about one payment, which must be a new one in each run.
  earlier: '{"payment": "overtaken", "sequence": 1, "status": "authorized"}'
  later: '{"payment": "overtaken", "sequence": 2, "status": "captured"}'
  held_path: /payments/overtaken/1  # matches the consumer's write of the earlier one
  lead: 2s  # the time for the fault to start, before the earlier one is sent
  pace: 1/s  # curl's --rate, which sets the gap between the two
  delay: 5s  # how long the earlier one is held: well over that gap
  duration: 20s  # longer than the lead and the delay together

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
      - name: hold the earlier callback
        fault: http.delay
        delay: "${delay}"
        path: "${held_path}"
        first: 1
        target: {cgroup: "${consumer}"}
        peer: "${storage}"
        for: "${duration}"
        expect:
          - callbacks.failures == 0
      - name: send both callbacks
        after: "${lead}"
        run: [curl, --no-progress-meter, --fail-early, --rate, "${pace}",
              --fail, --output, /dev/null, --json, "${earlier}", "${callbacks}", --next,
              --fail, --output, /dev/null, --json, "${later}", "${callbacks}"]

  - name: compare the stores
    run: ["${compare}", "${accepted}", "${stored}", "${patience}"]
