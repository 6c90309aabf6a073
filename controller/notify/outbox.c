#include "controller/notify/outbox.h"

#include <stdatomic.h>

#include "common/text.h"
#include "common/thread.h"
#include "controller/notify/errand.h"

#define ATTEMPTS 3
#define PATIENCE (5 * SECOND)
#define FIRST_PAUSE (250 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)
#define NAP (20 * MILLISECOND)

typedef struct {
    WebhookEvent event;
    json_t *payload; /* NULL ends the thread */
} Letter;

struct Outbox {
    MessageSettings settings;
    Message *message;
    GAsyncQueue *letters;
    GThread *thread; /* NULL if the secrets could not be read */
    _Atomic Instant deadline;
    GString *failures; /* the thread's, while it lives */
};

static bool outbox_is_late(void *context)
{
    return clock_now() >= atomic_load(&((Outbox *)context)->deadline);
}

/* False as soon as it is known that the pause would outlast the deadline. */
static bool outbox_pause(Outbox *outbox, Duration length)
{
    for (Instant end = clock_now() + length; end < atomic_load(&outbox->deadline);) {
        if (clock_now() >= end)
            return true;
        g_usleep(NAP / MICROSECOND);
    }
    return false;
}

/* On failure, lengthens `pause` if the receiver asks, or makes it NEVER if trying again is of no
 * use. What the receiver says is not repeated, since it may quote the URL. */
static bool outbox_attempt(Outbox *outbox, const json_t *payload, Duration *pause, GError **error)
{
    const Errand errand = {&outbox->settings, outbox->message,   payload,
                           PATIENCE,          .context = outbox, .is_cancelled = outbox_is_late};
    g_autoptr(Response) response = errand_perform(&errand, error);
    if (!response || response->status / 100 == 2)
        return response;
    long status = response->status;
    *pause = status == 408 || status == 429 || status >= 500 ? MAX(*pause, response->retry_after)
                                                             : NEVER;
    return raise_error(error, ERROR_FAILED, "status %ld%s", status,
                       status / 100 == 3 ? ", and redirects are not followed" : "");
}

static bool outbox_deliver(Outbox *outbox, const json_t *payload, GError **error)
{
    if (outbox_is_late(outbox))
        return raise_error(error, ERROR_FAILED, "no time was left");
    Duration pause = FIRST_PAUSE;
    for (int attempt = 1; !outbox_attempt(outbox, payload, &pause, error); attempt++) {
        if (attempt == ATTEMPTS || pause > LONGEST_PAUSE || !outbox_pause(outbox, pause))
            return false;
        g_clear_error(error);
        pause *= 2;
    }
    return true;
}

static void *outbox_work(void *data)
{
    Outbox *outbox = data;
    for (;;) {
        g_autofree Letter *letter = g_async_queue_pop(outbox->letters);
        g_autoptr(json_t) payload = letter->payload;
        g_autoptr(GError) error = NULL;
        if (!payload)
            return NULL;
        if (outbox_deliver(outbox, payload, &error))
            continue;
        g_autofree char *failure =
            g_strdup_printf("the %s (%s)", webhook_event_name(letter->event), error->message);
        text_join(outbox->failures, ", ", failure);
    }
}

Outbox *outbox_new(const Webhook *webhook)
{
    g_autoptr(GError) error = NULL;
    Outbox *outbox = g_new(Outbox, 1);
    *outbox = (Outbox){{webhook->credentials, webhook_read_url(webhook, &error), .method = "POST"},
                       .letters = g_async_queue_new(),
                       .deadline = NEVER,
                       .failures = g_string_new(NULL)};
    outbox->message = outbox->settings.url ? message_new(&outbox->settings, &error) : NULL;
    outbox->thread = outbox->message ? thread_start(outbox_work, outbox) : NULL;
    if (error)
        g_string_printf(outbox->failures, "anything (%s)", error->message);
    return outbox;
}

void outbox_post(Outbox *outbox, WebhookEvent event, json_t *payload)
{
    if (outbox->thread)
        g_async_queue_push(outbox->letters, g_memdup2(&(Letter){event, payload}, sizeof(Letter)));
    else
        json_decref(payload);
}

void outbox_seal(Outbox *outbox, Instant deadline)
{
    atomic_store(&outbox->deadline, deadline);
    outbox_post(outbox, WEBHOOK_VERDICT, NULL);
}

char *outbox_close(Outbox *outbox)
{
    if (outbox->thread)
        g_thread_join(outbox->thread);
    char *failures = g_string_free(outbox->failures, outbox->failures->len == 0);
    g_clear_pointer(&outbox->message, message_free);
    g_async_queue_unref(outbox->letters);
    g_free(outbox->settings.url);
    g_free(outbox);
    return failures;
}
