#include "cli/asking/remote.h"

#include "common/protocol.h"
#include "controller/history/history.h"
#include "controller/notify/errand.h"

#define TOKEN_VARIABLE "SQUALL_TOKEN"
#define ANSWER_LIMIT ((size_t)256 << 20)

static const char *setting_choose(const char *flag, const char *variable)
{
    const char *value = flag ? flag : g_getenv(variable);
    return value && *value ? value : NULL;
}

const char *remote_named(const Options *options)
{
    return setting_choose(options->server, "SQUALL_SERVER");
}

static bool options_name_reach(const Options *options)
{
    return options->inventory || options->fleet || options->policy || options->experiments;
}

bool remote_applies(const Options *options)
{
    /* A server's own runs inherit its variables. */
    if (options->local || options->files_fd)
        return false;
    return options->server || (remote_named(options) && !options_name_reach(options));
}

static bool remote_check(const Options *options, GError **error)
{
    UrlTraits traits;
    if (options_name_reach(options))
        return raise_error(
            error, ERROR_INVALID,
            "a server has its own hosts, policy and folder, so --server does not go with "
            "--inventory, --fleet, --policy or --experiments");
    if (!url_inspect(remote_named(options), &traits, error)) {
        g_prefix_error(error, "%s: ", options->server ? "--server" : "SQUALL_SERVER");
        return false;
    }
    if (!traits.bare)
        return raise_error(error, ERROR_INVALID,
                           "the server's URL may hold no user, ? or #; the token goes in "
                           "$" TOKEN_VARIABLE " or --token-file");
    if (!traits.tls && !traits.loopback)
        return raise_error(error, ERROR_INVALID,
                           "the token would cross the network in plain text: use https://");
    return true;
}

static char *remote_url(const char *server, const char *path)
{
    size_t length = strlen(server);
    while (server[length - 1] == '/')
        length--;
    return g_strdup_printf("%.*s/api/v1%s", (int)length, server, path);
}

static ErrorCode status_error_code(long status)
{
    if (status == 400)
        return ERROR_INVALID;
    return status / 100 == 4 ? ERROR_REFUSED : ERROR_FAILED;
}

static json_t *response_read(const Response *response, const char *server, GError **error)
{
    g_autoptr(json_t) reply = json_loadb(response->body->str, response->body->len, 0, NULL);
    const char *message = message_text(json_object_get(reply, "error"), "message");
    if (response->status / 100 == 2 && json_is_object(reply))
        return g_steal_pointer(&reply);
    if (response->status / 100 == 3)
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED,
                    "%s redirects, and the token is not sent on: give the final URL", server);
    else if (*message)
        g_set_error(error, SQUALL_ERROR, status_error_code(response->status), "%s: %s", server,
                    message);
    else
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED,
                    "%s does not answer as `squall serve` does (status %ld)", server,
                    response->status);
    return NULL;
}

json_t *remote_request(const Options *options, const RemoteRequest *request, GError **error)
{
    if (!remote_check(options, error))
        return NULL;
    const char *server = remote_named(options);
    g_autofree char *url = remote_url(server, request->path);
    const MessageSettings settings = {
        {.bearer = {options->token_file ? NULL : TOKEN_VARIABLE, options->token_file},
         .ca = (char *)setting_choose(options->ca, "SQUALL_CA")},
        url,
        .method = (char *)request->method};
    g_autoptr(Message) message = message_new(&settings, error);
    if (!message) {
        g_prefix_error(error, "cannot ask %s: ", server);
        return NULL;
    }
    const Errand errand = {&settings,     message,
                           request->body, request->patience ? request->patience : MINUTE,
                           ANSWER_LIMIT,  .is_cancelled = request->is_cancelled};
    g_autoptr(Response) response = errand_perform(&errand, error);
    if (!response)
        g_prefix_error(error, "no answer from %s: ", server);
    return response ? response_read(response, server, error) : NULL;
}

json_t *remote_get(const Options *options, const char *path, GError **error)
{
    return remote_request(options, &(RemoteRequest){"GET", .path = path}, error);
}

json_t *remote_post(const Options *options, const char *path, const json_t *body, GError **error)
{
    g_autoptr(json_t) empty = json_object();
    return remote_request(options, &(RemoteRequest){"POST", path, .body = body ? body : empty},
                          error);
}

/* libcurl would take a name of dots for a step up the path. */
char *remote_path(const char *collection, const char *name, const char *rest)
{
    g_autoptr(GString) escaped = g_string_append_uri_escaped(g_string_new(NULL), name, NULL, false);
    g_string_replace(escaped, ".", "%2E", 0);
    return g_strdup_printf("/%s/%s%s", collection, escaped->str, rest);
}

json_t *dossier_fetch(const Options *options, const char *run, GError **error)
{
    if (remote_applies(options)) {
        g_autofree char *path = remote_path("runs", run, "");
        return remote_get(options, path, error);
    }
    g_autoptr(History) history = history_open(false, error);
    return history ? history_dossier(history, run, -1, error) : NULL;
}
