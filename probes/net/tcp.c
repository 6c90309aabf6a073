/* The `tcp` probe: connects, and may send some text and await a reply. */
#include "probes/net/dialer.h"
#include "probes/search.h"

#define REPLY_LIMIT ((size_t)16 * 1024)

typedef struct {
    Peer peer;
    char *send;
    GRegex *expect;
} Settings;

typedef struct {
    const Settings *settings;
    Search *expect;
} Tcp;

static const Param params[] = {
    {"tcp", &param_peer, offsetof(Settings, peer), "the host and port to connect to",
     .flags = PARAM_REQUIRED},
    {"send", &param_any_text, offsetof(Settings, send), .help = "text to send once connected"},
    {"expect", &param_regex, offsetof(Settings, expect),
     .help = "what the first 16 KiB of the reply must match"},
    {0},
};

static bool tcp_validate(void *settings, const Node *map, GError **error)
{
    return peer_require_single(&((Settings *)settings)->peer, node_get(map, "tcp"), 0, error);
}

static void tcp_compose(void *context, GString *message)
{
    g_string_append(message, ((Tcp *)context)->settings->send ?: "");
}

static bool tcp_judge(void *context, Call *call, G_GNUC_UNUSED const GString *message,
                      const GString *reply)
{
    g_autofree char *text = g_utf8_make_valid(reply->str, (gssize)reply->len);
    bool unjudged = false;
    if (search_matches(((Tcp *)context)->expect, text, &unjudged))
        return call_finish(call, SAMPLE_OK, NULL);
    return unjudged && call_finish(call, SAMPLE_MISSING, "expect takes too long to match");
}

static void tcp_free(void *context)
{
    search_free(((Tcp *)context)->expect);
    g_free(context);
}

static void *tcp_open(Loop *loop, const ProbeSpec *spec, G_GNUC_UNUSED GError **error)
{
    const Settings *settings = spec->settings;
    Tcp *tcp = g_new(Tcp, 1);
    *tcp = (Tcp){settings, search_new(settings->expect)};
    return dialer_open(loop, &(Dialogue){tcp, &settings->peer, SOCK_STREAM, REPLY_LIMIT,
                                         tcp_compose, tcp->expect ? tcp_judge : NULL, tcp_free});
}

static const ProbeMethods tcp_methods = {tcp_open, dialer_begin, dialer_cancel, dialer_close};

const ProbeKind probe_tcp = {
    .name = "tcp",
    .summary = "connects to a port, and may send text and check the reply",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_REQUESTS,
    .validate = tcp_validate,
    .methods = &tcp_methods,
};
