/* A receiver of news about runs, as the settings give it. docs/notifications.md has the keys. */
#pragma once

#include "probes/http/credentials.h"

typedef enum { WEBHOOK_JSON, WEBHOOK_SLACK, WEBHOOK_GRAFANA } WebhookFormat;
typedef enum { WEBHOOK_START, WEBHOOK_ABORT, WEBHOOK_VERDICT } WebhookEvent;

typedef struct {
    CredentialSettings credentials; /* first, for PARAM_INCLUDE */
    Secret url;
    WebhookFormat format;
    GArray *events; /* WebhookEvent, or NULL for all */
} Webhook;

extern const ParamType param_webhook; /* Webhook */

const char *webhook_format_name(WebhookFormat format);
const char *webhook_event_name(WebhookEvent event);
bool webhook_wants(const Webhook *webhook, WebhookEvent event);

/* Reads and checks the URL. An error shows none of it. */
char *webhook_read_url(const Webhook *webhook, GError **error);

/* The keys of one webhook. */
extern const Param webhook_params[];
