/* The keys that protocol kinds share. */
#include "injector/intercept/kind.h"

#include "common/http.h"

#define DNS_PORT 53

static const Param common_params[] = {
    {"chance", &param_share, offsetof(InterceptSettings, chance),
     "the chance that each match is struck", .flags = PARAM_RAMP | PARAM_QUIET, .fallback = "100%"},
    {"first", &param_integer, offsetof(InterceptSettings, first), "only the first so many matches",
     .flags = PARAM_POSITIVE},
    PARAM_INCLUDE(traffic_peer_params),
    {"quiet", &param_duration, offsetof(InterceptSettings, quiet),
     "how long a connection from before the fault must be silent to be closed",
     .flags = PARAM_QUIET | PARAM_POSITIVE, .fallback = "100ms", .maximum = (double)SECOND},
    {"drain", &param_duration, offsetof(InterceptSettings, drain),
     "how long calls may take to finish once the fault has ended", .flags = PARAM_QUIET,
     .fallback = "5s", .maximum = (double)MINUTE},
    {0},
};

const Param tls_fault_params[] = {
    {"host", &param_text, offsetof(InterceptSettings, filter.hosts),
     "only calls for this host; * stands for anything", .flags = PARAM_LIST},
    PARAM_INCLUDE(common_params),
    PARAM_INCLUDE(traffic_port_params),
    {"ca", &param_struct, offsetof(InterceptSettings, ca),
     "a certificate authority that the client trusts, to work inside TLS",
     .table = authority_params},
    {0},
};

static const Param request_params[] = {
    {"header", &param_headers, offsetof(InterceptSettings, filter.headers),
     "only requests with these headers; * stands for anything", .flags = PARAM_REPEATED},
    PARAM_INCLUDE(tls_fault_params),
    {0},
};

const Param http_fault_params[] = {
    {"method", &param_text, offsetof(InterceptSettings, filter.methods),
     "only requests with this method", .flags = PARAM_LIST},
    {"path", &param_text, offsetof(InterceptSettings, filter.paths),
     "only requests for this path; * stands for anything", .flags = PARAM_LIST},
    PARAM_INCLUDE(request_params),
    {0},
};

const Param grpc_fault_params[] = {
    {"method", &param_text, offsetof(InterceptSettings, filter.paths),
     "only calls of this method, as Get or shop.Cart/Get; * stands for anything",
     .flags = PARAM_LIST},
    PARAM_INCLUDE(request_params),
    {0},
};

const Param dns_fault_params[] = {
    {"names", &param_text, offsetof(InterceptSettings, filter.hosts),
     "only queries for these names; * stands for anything", .flags = PARAM_LIST},
    PARAM_INCLUDE(common_params),
    {0},
};

static bool hosts_validate(const GArray *hosts, const Node *node, GError **error)
{
    ARRAY_FOREACH (char *const, host, hosts) {
        if (strpbrk(*host, "/\\^$, \t"))
            return node_fail(error, node,
                             "expected a name such as api.example.com, a pattern such as "
                             "'*.example.com', or a list of them");
        if (g_str_has_suffix(*host, ".") && (*host)[1])
            (*host)[strlen(*host) - 1] = '\0';
        if (!g_str_is_ascii(*host))
            return node_fail(error, node, "write the name as it is sent, in its xn-- form");
    }
    return true;
}

bool http_fault_validate(void *untyped, const Node *step, GError **error)
{
    InterceptSettings *settings = untyped;
    settings->traffic.steered = true;
    settings->traffic.direction = settings->traffic.ports ? DIRECTION_IN : DIRECTION_OUT;
    ARRAY_FOREACH (char *const, method, settings->filter.methods)
        if (!http_is_token(*method) || strpbrk(*method, "*|"))
            return node_fail(error, node_get(step, "method"),
                             "a method is one word, such as GET; several make a list");
    ARRAY_FOREACH (char *const, path, settings->filter.paths)
        if ((**path != '/' && **path != '*') || strpbrk(*path, " \t"))
            return node_fail(error, node_get(step, "path") ?: node_get(step, "method"),
                             "expected a path as it is sent, such as /cart, or a pattern such as "
                             "/cart/*");
    return hosts_validate(settings->filter.hosts, node_get(step, "host"), error);
}

/* On the wire, a method is the path /PACKAGE.SERVICE/METHOD. Any front part may be left out, and
 * reflection writes a dot for the second slash. But before a star, a dot may be the package's. */
bool grpc_fault_validate(void *untyped, const Node *step, GError **error)
{
    InterceptSettings *settings = untyped;
    GArray *paths = settings->filter.paths;
    for (unsigned index = paths ? paths->len : 0; index-- > 0;) {
        char **method = &g_array_index(paths, char *, index);
        g_autofree char *given = *method;
        char *dot = strchr(given, '/') ? NULL : strrchr(given, '.');
        char *package =
            dot && *given != '*' && strchr(dot, '*') ? g_strconcat("/", given, NULL) : NULL;
        if (dot)
            *dot = '/';
        bool whole = *given == '/' || *given == '*';
        const char *slash = strchr(given, '/');
        *method = g_strconcat(whole ? "" : slash ? "/" : "*/", given, NULL);
        if (!whole && slash && !memchr(given, '.', (size_t)(slash - given)))
            g_array_append_vals(paths, &(char *){g_strconcat("*.", given, NULL)}, 1);
        if (package)
            g_array_append_val(paths, package);
    }
    return http_fault_validate(settings, step, error);
}

bool dns_fault_validate(void *untyped, const Node *step, GError **error)
{
    InterceptSettings *settings = untyped;
    Traffic *traffic = &settings->traffic;
    if (!traffic->peers) {
        traffic->peers = g_array_new(false, false, sizeof(Peer));
        Peer any = {.address.s6_addr32[2] = htonl(UINT16_MAX), .ports.high = UINT16_MAX};
        g_array_append_val(traffic->peers, any);
    }
    ARRAY_FOREACH (Peer, peer, traffic->peers)
        if (peer->ports.low == 0 && peer->ports.high == UINT16_MAX)
            peer->ports = (PortRange){DNS_PORT, DNS_PORT};
    return hosts_validate(settings->filter.hosts, node_get(step, "names"), error);
}

Blow delay_aim(const void *settings, double progress, GRand *random)
{
    return (Blow){BLOW_HOLD_REQUEST,
                  .delay = delay_draw(&((const DelaySettings *)settings)->delay, progress, random)};
}
