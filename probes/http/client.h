/* The methods of every probe kind that speaks HTTP: one libcurl transfer for each request. */
#pragma once

#include "probes/http/message.h"
#include "probes/methods.h"

typedef struct {
    const Message *message; /* that it answers */
    Instant asked;          /* when the request was sent */
    int status;
    const char *type; /* its Content-Type, or NULL */
    GString *body;    /* as much as the reader keeps */
    bool overlong;    /* there was more */

    /* For the reader's `on_header` to fill. */
    uint32_t header_marks;
    bool header_unjudged;
} Reply;

/* What a kind makes of replies. */
typedef struct {
    void *context;
    size_t body_limit;

    /* The peer is a source of data and not the service: its failure is a missing sample, and a
     * body is not awaited beyond the limit. */
    bool is_source;

    /* Optional: adds to a request that is set up. `headers` is not empty, and may be appended to.
     */
    void (*prepare)(void *context, CURL *handle, struct curl_slist *headers);

    /* Optional: each line as it came, the status line too. */
    void (*on_header)(void *context, Reply *reply, const char *line, size_t length);

    /* May note things on `request`, but does not finish it. Sets `detail` unless all is well. */
    SampleOutcome (*judge)(void *context, Request *request, const Reply *reply, char **detail);

    GDestroyNotify free; /* of `context` */
} ReplyReader;

/* For a reader's `judge`: sets `detail`, and is the outcome. */
#define judged(outcome, detail, ...) (*(detail) = g_strdup_printf(__VA_ARGS__), (outcome))

/* Returns the state for the three below. Borrows `settings`, and owns the reader's context, also
 * on failure. */
void *client_open(Loop *loop, const MessageSettings *settings, const ReplyReader *reader,
                  GError **error);

void *client_begin(void *state, Request *request, const char **obstacle);
void client_cancel(void *state, void *work);
void client_close(void *state);

/* In a few words that name no host. `number` is the transfer's errno, or 0. */
const char *transfer_failure_describe(CURLcode code, int number);
