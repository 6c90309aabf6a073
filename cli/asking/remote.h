/* `--server`: a command's JSON, fetched from `squall serve` in place of being made here. */
#pragma once

#include "cli/command.h"

#define FLAG_SERVER                                                                                \
    {                                                                                              \
        "server", &param_text, offsetof(Options, server),                                          \
            .help = "ask the `squall serve` at this URL, in place of $SQUALL_SERVER"               \
    }
#define FLAG_TOKEN_FILE                                                                            \
    {                                                                                              \
        "token_file", &param_text, offsetof(Options, token_file),                                  \
            .help = "the file that holds the server's token, in place of $SQUALL_TOKEN"            \
    }
#define FLAG_CA                                                                                    \
    {                                                                                              \
        "ca", &param_text, offsetof(Options, ca),                                                  \
            .help = "the certificates that vouch for the server, in place of $SQUALL_CA"           \
    }
#define FLAGS_REMOTE FLAG_SERVER, FLAG_TOKEN_FILE, FLAG_CA

/* The URL that the flag or the variable gives, whether or not it applies; or NULL. */
const char *remote_named(const Options *options);

/* Whether the command goes to a server. `--local` rules that out, and any flag that names hosts, a
 * folder or a policy rules out the variable. */
bool remote_applies(const Options *options);

typedef struct {
    const char *method;
    const char *path;                    /* below /api/v1, and escaped */
    const json_t *body;                  /* or NULL */
    Duration patience;                   /* or 0 for a minute */
    bool (*is_cancelled)(void *context); /* optional */
} RemoteRequest;

/* A JSON object. The error is the server's own, or ERROR_FAILED if it gave no proper answer. */
json_t *remote_request(const Options *options, const RemoteRequest *request, GError **error);
json_t *remote_get(const Options *options, const char *path, GError **error);
json_t *remote_post(const Options *options, const char *path, const json_t *body, GError **error);

/* "/runs/NAME/stop", of "runs", a name as the user typed it, and "/stop". */
char *remote_path(const char *collection, const char *name, const char *rest);

/* From the server if one applies, with `previous`; and otherwise from the history here. */
json_t *dossier_fetch(const Options *options, const char *run, GError **error);
