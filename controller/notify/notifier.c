#include "controller/notify/notifier.h"

#include "common/members.h"
#include "controller/notify/notice.h"
#include "controller/notify/outbox.h"

#define EXIT_PATIENCE (2 * SECOND)

struct Notifier {
    const GArray *webhooks;
    GPtrArray *outboxes; /* Outbox, one for each webhook */
    char *link;
    Notice common; /* what every notice has */
};

static int64_t wall_milliseconds(void)
{
    return g_get_real_time() / 1000;
}

Notifier *notifier_new(const Experiment *experiment, const Provenance *provenance,
                       const Settings *settings)
{
    Notifier *notifier = g_new0(Notifier, 1);
    notifier->webhooks = settings->webhooks;
    notifier->outboxes = g_ptr_array_new();
    if (settings->url)
        notifier->link = g_strconcat(settings->url, "/#/runs/", provenance->id, NULL);
    notifier->common = (Notice){.id = provenance->id,
                                .name = experiment_name(experiment),
                                .user = provenance->user,
                                .origin = provenance->origin,
                                .controller = g_get_host_name(),
                                .link = notifier->link,
                                .started = wall_milliseconds(),
                                .sets = json_texts(provenance->sets)};
    ARRAY_FOREACH (const Webhook, webhook, settings->webhooks)
        g_ptr_array_add(notifier->outboxes, outbox_new(webhook));
    return notifier;
}

static void notifier_tell(Notifier *notifier, WebhookEvent event, Verdict verdict,
                          const char *reason, const Result *result)
{
    Notice notice = notifier->common;
    notice.event = event;
    notice.now = wall_milliseconds();
    notice.verdict = verdict;
    notice.reason = reason;
    notice.result = result;
    for (unsigned i = 0; i < notifier->outboxes->len; i++) {
        const Webhook *webhook = &g_array_index(notifier->webhooks, Webhook, i);
        if (webhook_wants(webhook, event))
            outbox_post(notifier->outboxes->pdata[i], event,
                        notice_to_json(&notice, webhook->format));
    }
}

static void notifier_on_begin(void *context)
{
    notifier_tell(context, WEBHOOK_START, VERDICT_PASSED, NULL, NULL);
}

static void notifier_on_stop(void *context, Verdict verdict, const char *reason)
{
    notifier_tell(context, WEBHOOK_ABORT, verdict, reason, NULL);
}

Observer notifier_observer(Notifier *notifier)
{
    return (Observer){
        .on_begin = notifier_on_begin, .on_stop = notifier_on_stop, .context = notifier};
}

void notifier_finish(Notifier *notifier, Result *result)
{
    notifier_tell(notifier, WEBHOOK_VERDICT, result->verdict, result->reason, result);
    PTR_ARRAY_FOREACH (Outbox, outbox, notifier->outboxes)
        outbox_seal(outbox, clock_now() + EXIT_PATIENCE);
    for (unsigned i = 0; i < notifier->outboxes->len; i++) {
        g_autofree char *failures = outbox_close(notifier->outboxes->pdata[i]);
        WebhookFormat format = g_array_index(notifier->webhooks, Webhook, i).format;
        if (failures)
            g_ptr_array_add(result->warnings,
                            g_strdup_printf("webhook %u (%s) was not told of %s", i + 1,
                                            webhook_format_name(format), failures));
    }
    g_ptr_array_unref(notifier->outboxes);
    json_decref(notifier->common.sets);
    g_free(notifier->link);
    g_free(notifier);
}
