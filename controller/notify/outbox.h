/* What is on its way to one webhook: sent in order, by a thread of its own. */
#pragma once

#include "controller/notify/webhook.h"

typedef struct Outbox Outbox;

/* Reads the webhook's secrets, and borrows it. A failure is kept for outbox_close. */
Outbox *outbox_new(const Webhook *webhook);

/* Takes the payload, which must share nothing with another. Never blocks. */
void outbox_post(Outbox *outbox, WebhookEvent event, json_t *payload);

/* Nothing more is posted, and what is not delivered by `deadline` is given up. */
void outbox_seal(Outbox *outbox, Instant deadline);

/* Waits, up to a second past the deadline, and frees it. Returns what went wrong, or NULL. */
char *outbox_close(Outbox *outbox);
