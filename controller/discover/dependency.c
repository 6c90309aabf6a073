#include "controller/discover/dependency.h"

#include <inttypes.h>

#include "common/endpoint.h"
#include "common/protocol.h"
#include "common/text.h"

#define SLUG_MAX 48

const Mishap mishaps[] = {
    {"slow", "is slow", "Overload, a lock, or a congested network",
     "Requests wait, and hold threads and connections", "a timeout, and a fallback", .hangs = true,
     .occurrence = 5, .detection = 7,
     .means = {[TALK_STREAM] = {"net.delay", "delay", "${delay}"},
               [TALK_HTTP] = {"http.delay", "delay", "${delay}"},
               [TALK_DNS] = {"dns.delay", "delay", "${delay}"},
               [TALK_DATAGRAM] = {"net.delay", "delay", "${delay}"}}},
    {"down", "is down", "A dead host, or a network that drops everything",
     "Requests hang until something gives up", "a timeout, a circuit breaker, and a fallback",
     .hangs = true, .occurrence = 3, .detection = 5,
     .means = {[TALK_STREAM] = {"net.partition"},
               [TALK_HTTP] = {"net.partition"},
               [TALK_DNS] = {"dns.error", "error", "timeout"},
               [TALK_DATAGRAM] = {"net.partition"}}},
    {"erroring", "gives errors", "A bad release, or a crash", "Errors reach the clients",
     "a fallback, and few retries", .occurrence = 4, .detection = 3,
     .means = {[TALK_STREAM] = {"net.refuse"},
               [TALK_HTTP] = {"http.error", "status", "503"},
               [TALK_DNS] = {"dns.error", "error", "servfail"},
               [TALK_DATAGRAM] = {"net.refuse"}}},
    {"reset", "drops its callers", "A restart, a failover, or a proxy between",
     "Calls break, and the service may not reconnect", "reconnection, and a fallback",
     .occurrence = 4, .detection = 5,
     .means = {[TALK_STREAM] = {"net.reset"},
               [TALK_HTTP] = {"net.reset"},
               [TALK_DNS] = {"dns.error", "error", "refused"}}},
    {0},
};

char *slug_make(const char *text)
{
    while (*text && !g_ascii_isalnum(*text))
        text++;
    g_autofree char *start = g_strndup(*text ? text : "x", SLUG_MAX);
    return g_strcanon(g_ascii_strdown(start, -1), G_CSET_a_2_z G_CSET_DIGITS "._-", '-');
}

char *finding_endpoint(const json_t *found, const char *address)
{
    return g_strdup_printf(strchr(address, ':') ? "[%s]:%" PRId64 : "%s:%" PRId64, address,
                           message_integer(found, "port"));
}

Duration finding_duration(const json_t *object, const char *key)
{
    double seconds = json_number_value(json_object_get(object, key));
    return (Duration)(CLAMP(seconds, 0, 3600) * SECOND);
}

/* Whether a fault takes it for that one name or address. A name came from the network, and one such
 * as `0.0.0.0/0` must not widen a fault. */
static bool peer_is_exact(const char *text, bool named)
{
    g_autoptr(Node) node = node_new_scalar(text);
    Peer peer = {0};
    const Param param = {.name = "peer", .type = &param_peer};
    bool exact = param_peer.parse(&param, node, &peer, NULL) && peer.ports.low == peer.ports.high &&
                 (named ? peer.host != NULL : !peer.host && peer.prefix == 128);
    param_peer.clear(&param, &peer);
    return exact;
}

static char *peer_choose(const json_t *found)
{
    const char *peer = message_text(found, "peer");
    if (peer_is_exact(peer, *message_text(found, "host")))
        return g_strdup(peer);
    const char *address = json_string_value(json_array_get(json_object_get(found, "addresses"), 0));
    if (!address)
        return NULL;
    g_autofree char *numeric = finding_endpoint(found, address);
    return peer_is_exact(numeric, false) ? g_steal_pointer(&numeric) : NULL;
}

/* A slug that has lost something gets a hash of the whole, so that no two peers share one. */
static char *stem_make(const char *peer, bool udp)
{
    g_autofree char *dashed = g_strdup(peer);
    char *colon = strrchr(dashed, ':');
    if (colon)
        *colon = '-';
    g_autofree char *slug = slug_make(dashed);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, peer, -1);
    return g_str_equal(slug, dashed) ? g_strconcat(slug, udp ? "-udp" : "", NULL)
                                     : g_strdup_printf("%s-x%.8s%s", slug, hash, udp ? "-udp" : "");
}

static Talk talk_read(const json_t *found)
{
    const char *protocol = message_text(found, "protocol");
    const char *transport = message_text(found, "transport");
    if (g_str_equal(transport, "unix"))
        return TALK_LOCAL;
    if (g_str_equal(protocol, "dns"))
        return TALK_DNS;
    if (g_str_equal(transport, "udp"))
        return TALK_DATAGRAM;
    bool http = g_str_equal(protocol, "http") || g_str_equal(protocol, "http2");
    return http && !json_is_true(json_object_get(found, "guessed")) ? TALK_HTTP : TALK_STREAM;
}

Dependency dependency_read(const json_t *found)
{
    Talk talk = talk_read(found);
    g_autofree char *exact = talk == TALK_LOCAL ? NULL : peer_choose(found);
    char *peer = text_printable(exact ? exact : message_text(found, "peer"), -1);
    int64_t calls = message_integer(found, "calls");
    int64_t connections = message_integer(found, "connections");
    return (Dependency){
        .peer = peer,
        .stem = stem_make(peer, g_str_equal(message_text(found, "transport"), "udp")),
        .talk = talk,
        .reachable = exact != NULL,
        .pooled = calls >= 2 * connections || connections <= message_integer(found, "already_open"),
        .calls = (double)calls,
        .failures = (double)message_integer(found, "failures"),
        .rate = json_number_value(json_object_get(found, "rate")),
        .p99 = finding_duration(found, "p99"),
    };
}

void dependency_clear(Dependency *dependency)
{
    g_clear_pointer(&dependency->peer, g_free);
    g_clear_pointer(&dependency->stem, g_free);
}

bool dependency_shows_calls(const Dependency *dependency)
{
    return (dependency->talk == TALK_STREAM || dependency->talk == TALK_HTTP) &&
           dependency->calls > 0;
}
