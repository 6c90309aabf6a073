#include "controller/notify/webhook.h"

#include "controller/notify/errand.h"

static const char *const format_names[] = {"json", "slack", "grafana", NULL};
static const char *const event_names[] = {"start", "abort", "verdict", NULL};

const Param webhook_params[] = {
    {"url", &param_secret, offsetof(Webhook, url),
     "where to post: a URL, {env: NAME} or {file: PATH}", .flags = PARAM_REQUIRED},
    {"format", &param_choice, offsetof(Webhook, format), "what the receiver understands",
     .fallback = "json", .choices = format_names},
    {"events", &param_choice, offsetof(Webhook, events), "what it is told of, if not everything",
     .flags = PARAM_LIST, .choices = event_names},
    PARAM_INCLUDE(credential_params),
    {0},
};

const char *webhook_format_name(WebhookFormat format)
{
    return format_names[format];
}

const char *webhook_event_name(WebhookEvent event)
{
    return event_names[event];
}

bool webhook_wants(const Webhook *webhook, WebhookEvent event)
{
    ARRAY_FOREACH (const WebhookEvent, wanted, webhook->events)
        if (*wanted == event)
            return true;
    return !webhook->events;
}

char *webhook_read_url(const Webhook *webhook, GError **error)
{
    g_autofree char *url = secret_read(&webhook->url, error);
    UrlTraits traits;
    return url && url_inspect(url, &traits, error) ? g_steal_pointer(&url) : NULL;
}

static bool webhook_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                          GError **error)
{
    Webhook *webhook = value;
    if (node->kind != NODE_MAP)
        return node_fail(error, node, "expected a webhook, such as {url: URL, format: slack}");
    if (!params_load(node, webhook_params, webhook, error))
        return false;
    UrlTraits traits = {.tls = true}; /* for all that is known of one that is read later */
    if (webhook->url.text && !url_inspect(webhook->url.text, &traits, error))
        return node_locate(error, node_get(node, "url"));
    return credential_settings_validate(&webhook->credentials, node, traits.tls, error);
}

static void webhook_clear(G_GNUC_UNUSED const Param *param, void *value)
{
    params_clear(webhook_params, value);
}

const ParamType param_webhook = {"WEBHOOK", sizeof(Webhook), webhook_parse, NULL, webhook_clear};
