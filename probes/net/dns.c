/* The `dns` probe: one query, straight to a server, past the C library and any cache of its. */
#include <resolv.h>

#include "probes/net/dialer.h"
#include "probes/net/records.h"
#include "probes/search.h"

#define LENGTH_PREFIX 2 /* of a message on a stream */

typedef struct {
    char *name;
    Peer server;
    int type; /* an index into `type_names` */
    GRegex *expect;
    unsigned char wire_name[NS_MAXCDNAME + 1];
} Settings;

typedef struct {
    const Settings *settings;
    Peer server;
    Search *expect;
} Dns;

static const char *const type_names[] = {"A",   "AAAA", "CNAME", "MX", "NS",
                                         "PTR", "SRV",  "TXT",   NULL};
static const ns_type types[] = {ns_t_a,  ns_t_aaaa, ns_t_cname, ns_t_mx,
                                ns_t_ns, ns_t_ptr,  ns_t_srv,   ns_t_txt};

static const Param params[] = {
    {"dns", &param_text, offsetof(Settings, name), "the name to ask for", .flags = PARAM_REQUIRED},
    {"server", &param_peer, offsetof(Settings, server),
     .help = "the server to ask; by default the first of /etc/resolv.conf"},
    {"type", &param_choice, offsetof(Settings, type), "the type of record", .fallback = "A",
     .choices = type_names},
    {"expect", &param_regex, offsetof(Settings, expect),
     .help = "what one of the records must match"},
    {0},
};

static bool dns_validate(void *data, const Node *map, GError **error)
{
    Settings *settings = data;
    g_autofree char *name = g_hostname_to_ascii(settings->name);
    if (!name || !g_regex_match_simple("^[\\w.*-]+\\z", name, 0, 0) ||
        ns_name_pton(name, settings->wire_name, NS_MAXCDNAME) < 0)
        return node_fail(error, node_get(map, "dns"), "expected a name such as db.example.com");
    const Node *server = node_get(map, "server");
    if (!server && (node_get(map, "inside") || node_get(map, "netns")))
        return node_fail(error, map,
                         "inside a target, 'dns' needs a 'server': this host's may not be its");
    return !server || peer_require_single(&settings->server, server, NS_DEFAULTPORT, error);
}

static void message_add_number(GString *message, unsigned number)
{
    g_string_append_c(message, (char)(number >> 8));
    g_string_append_c(message, (char)number);
}

static void dns_compose(void *context, GString *message)
{
    const Settings *settings = ((Dns *)context)->settings;
    const unsigned recursion_desired = 0x100;
    const unsigned header[] = {g_random_int() & 0xffff, recursion_desired, 1, 0, 0, 0};
    for (size_t i = 0; i < G_N_ELEMENTS(header); i++)
        message_add_number(message, header[i]);
    g_string_append(message, (const char *)settings->wire_name);
    g_string_append_c(message, 0);
    message_add_number(message, types[settings->type]);
    message_add_number(message, ns_c_in);
}

static bool answer_judge(const Dns *dns, Call *call, const unsigned char *bytes, size_t length)
{
    static const char *const codes[] = {[ns_r_formerr] = "FORMERR",
                                        [ns_r_servfail] = "SERVFAIL",
                                        [ns_r_nxdomain] = "NXDOMAIN",
                                        [ns_r_notimpl] = "NOTIMP",
                                        [ns_r_refused] = "REFUSED"};
    unsigned code = bytes[3] & 0xf;
    if (code != ns_r_noerror)
        return call_finish(call, SAMPLE_FAILED,
                           code < G_N_ELEMENTS(codes) ? codes[code] : "error reply");
    g_autoptr(GPtrArray) records = records_read(bytes, length, types[dns->settings->type]);
    if (!records || records->len == 0)
        return call_finish(call, SAMPLE_FAILED, records ? "no record" : "malformed reply");
    bool unjudged = false;
    PTR_ARRAY_FOREACH (const char, record, records)
        if (!dns->expect || search_matches(dns->expect, record, &unjudged))
            return call_finish(call, SAMPLE_OK, NULL);
    return unjudged ? call_finish(call, SAMPLE_MISSING, "expect takes too long to match")
                    : call_finish(call, SAMPLE_FAILED, "unexpected answer");
}

static bool dns_judge(void *context, Call *call, const GString *message, const GString *reply)
{
    size_t prefix = call_is_stream(call) ? LENGTH_PREFIX : 0;
    if (reply->len < prefix + NS_HFIXEDSZ)
        return false;
    const unsigned char *bytes = (const unsigned char *)reply->str + prefix;
    size_t length = prefix ? ns_get16(bytes - prefix) : reply->len;
    bool is_response = bytes[2] & 0x80;
    bool truncated = bytes[2] & 0x02;
    if (reply->len < prefix + length || !is_response ||
        memcmp(bytes, message->str + prefix, NS_INT16SZ) != 0)
        return false;
    return truncated && !prefix ? call_redial_stream(call)
                                : answer_judge(context, call, bytes, length);
}

/* The C library keeps IPv6 servers apart from the others. */
static bool server_find_default(Peer *server, GError **error)
{
    struct __res_state resolver = {0};
    if (res_ninit(&resolver) < 0)
        return raise_error(error, ERROR_REFUSED, "cannot read /etc/resolv.conf; give a 'server'");
    *server = (Peer){.prefix = 128, .ports = {NS_DEFAULTPORT, NS_DEFAULTPORT}};
    if (resolver._u._ext.nsaddrs[0]) {
        server->address = resolver._u._ext.nsaddrs[0]->sin6_addr;
    } else {
        server->address.s6_addr32[2] = htonl(0xffff);
        server->address.s6_addr32[3] = resolver.nsaddr_list[0].sin_addr.s_addr;
    }
    res_nclose(&resolver);
    return true;
}

static void dns_free(void *context)
{
    search_free(((Dns *)context)->expect);
    g_free(context);
}

static void *dns_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    const Settings *settings = spec->settings;
    Peer server = settings->server;
    if (!server.ports.low && !server_find_default(&server, error))
        return NULL;
    Dns *dns = g_new(Dns, 1);
    *dns = (Dns){settings, server, search_new(settings->expect)};
    return dialer_open(loop, &(Dialogue){dns, &dns->server, SOCK_DGRAM, LENGTH_PREFIX + NS_MAXMSG,
                                         dns_compose, dns_judge, dns_free});
}

static const ProbeMethods dns_methods = {dns_open, dialer_begin, dialer_cancel, dialer_close};

const ProbeKind probe_dns = {
    .name = "dns",
    .summary = "asks a name server for a record",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_REQUESTS,
    .validate = dns_validate,
    .methods = &dns_methods,
};
