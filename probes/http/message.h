/* What an HTTP request says. */
#pragma once

#include "probes/http/credentials.h"

typedef struct {
    CredentialSettings credentials; /* first, for PARAM_INCLUDE */
    char *url;
    char *method; /* in capitals, or NULL for GET */
    char *body;
    bool keep_alive;
} MessageSettings;

/* `url_key` is the key of `map` that gave the URL. */
bool message_settings_validate(const MessageSettings *settings, const Node *map,
                               const char *url_key, GError **error);

typedef struct Message Message;

/* Reads the credentials. Borrows `settings`. */
Message *message_new(const MessageSettings *settings, GError **error);
void message_free(Message *message);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Message, message_free)

/* Sets up one request, with a new id. The caller frees the list after the handle. */
struct curl_slist *message_apply(const Message *message, CURL *handle);

/* A copy of a server's words, without any of the message's secrets that they repeat. */
char *message_hide_secrets(const Message *message, const char *text);
