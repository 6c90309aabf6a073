/* What a webhook is told, and how each kind of receiver wants it put. */
#pragma once

#include "controller/notify/webhook.h"
#include "controller/result.h"

/* Borrows everything. */
typedef struct {
    WebhookEvent event;
    const char *id, *name, *user, *origin, *controller;
    const char *link;     /* to the run on the dashboard, or NULL */
    int64_t started, now; /* milliseconds since 1970 */
    Verdict verdict;      /* this and the reason are not of a start */
    const char *reason;
    const Result *result; /* only of a verdict */
    json_t *sets;         /* whose values are hidden in the reason and the result */
} Notice;

/* Shares no part with the result: Jansson may mark what it dumps, and another thread will. */
json_t *notice_to_json(const Notice *notice, WebhookFormat format);
