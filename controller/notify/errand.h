/* One HTTP request that carries a secret, and its answer. It blocks. No redirect is followed, and
 * only TLS to another host goes by way of the environment's proxy, which then sees none of it. */
#pragma once

#include "probes/http/message.h"

typedef struct {
    bool tls;
    bool loopback; /* its host is `localhost`, or such an address */
    bool bare;     /* it has no user, password, query or fragment */
} UrlTraits;

/* Fails with ERROR_INVALID unless it is an http or https URL, and shows none of it. */
bool url_inspect(const char *url, UrlTraits *traits, GError **error);

typedef struct {
    const MessageSettings *settings; /* the URL and the method */
    const Message *message;          /* made of those settings */
    const json_t *body;              /* or NULL */
    Duration patience;
    size_t limit; /* on the answer's body; with 0 that is dropped */

    /* Optional: asked at least once a second, and ends the errand if true. */
    bool (*is_cancelled)(void *context);
    void *context;
} Errand;

typedef struct {
    long status;
    Duration retry_after; /* or 0 */
    GString *body;
} Response;

/* Any status is an answer. Without one, the error is ERROR_FAILED, and names no part of the URL. */
Response *errand_perform(const Errand *errand, GError **error);
void response_free(Response *response);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Response, response_free)
