#include "injector/net/traffic.h"

#include <math.h>

static const char *const directions[] = {"out", "in", "both", NULL};
static const char *const protocols[] = {"tcp", "udp", "icmp", "sctp", NULL};

/* In IPv4 and in IPv6. */
static const uint16_t protocol_numbers[][2] = {
    [PROTOCOL_TCP] = {IPPROTO_TCP, IPPROTO_TCP},
    [PROTOCOL_UDP] = {IPPROTO_UDP, IPPROTO_UDP},
    [PROTOCOL_ICMP] = {IPPROTO_ICMP, IPPROTO_ICMPV6},
    [PROTOCOL_SCTP] = {IPPROTO_SCTP, IPPROTO_SCTP},
};

const Param traffic_peer_params[] = {
    {"peer", &param_peer, offsetof(Traffic, peers),
     "the far end: an address, CIDR or host name, each with an optional :port, or :port alone",
     .flags = PARAM_LIST},
    {"except", &param_peer, offsetof(Traffic, exceptions), "peers to spare", .flags = PARAM_LIST},
    {"flows", &param_share, offsetof(Traffic, flows),
     "only this share of connections, always the same ones", .flags = PARAM_RAMP | PARAM_QUIET,
     .fallback = "100%"},
    {0},
};

const Param traffic_port_params[] = {
    {"port", &param_ports, offsetof(Traffic, ports),
     "the target's own port, or a range such as 8000-8100", .flags = PARAM_LIST},
    {0},
};

const Param traffic_params[] = {
    PARAM_INCLUDE(traffic_peer_params),
    PARAM_INCLUDE(traffic_port_params),
    {"protocol", &param_choice, offsetof(Traffic, protocols), "only this protocol",
     .flags = PARAM_LIST, .choices = protocols},
    {"device", &param_text, offsetof(Traffic, devices),
     "only packets that cross this network device", .flags = PARAM_LIST},
    {"direction", &param_choice, offsetof(Traffic, direction),
     "what the target sends, receives, or both (default: out; both for a partition, and always "
     "for a reset)",
     .choices = directions},
    {0},
};

bool traffic_validate(void *settings, const Node *step, GError **error)
{
    const Traffic *traffic = settings;
    ARRAY_FOREACH (char *const, device, traffic->devices)
        if (strlen(*device) >= IFNAMSIZ)
            return node_fail(error, node_get(step, "device"),
                             "a device's name has at most %d bytes", IFNAMSIZ - 1);
    if (traffic->ports && traffic->protocols && traffic->protocols->len == 1 &&
        g_array_index(traffic->protocols, Protocol, 0) == PROTOCOL_ICMP)
        return node_fail(error, node_get(step, "port"), "icmp has no ports");
    return true;
}

bool traffic_validate_both_ways(void *settings, const Node *step, GError **error)
{
    if (!node_get(step, "direction"))
        ((Traffic *)settings)->direction = DIRECTION_BOTH;
    return traffic_validate(settings, step, error);
}

uint64_t chance_scale(double share)
{
    return (uint64_t)llround(share * (double)CERTAIN);
}

void traffic_describe(const Traffic *traffic, struct rule *draft)
{
    draft->flags |= (traffic->direction != DIRECTION_IN ? RULE_OUT : 0) |
                    (traffic->direction != DIRECTION_OUT ? RULE_IN : 0);
    if (draft->effect == EFFECT_INTERCEPT && !traffic->steered)
        draft->flags |= RULE_DATAGRAMS;
    draft->wanted = (traffic->peers ? 1U << CLAUSE_PEER : 0) |
                    (traffic->ports ? 1U << CLAUSE_PORT : 0) |
                    (traffic->protocols ? 1U << CLAUSE_PROTOCOL : 0) |
                    (traffic->devices ? 1U << CLAUSE_DEVICE : 0);
    draft->share = chance_scale(traffic->flows.from);
}

/* Adds the peers that are addresses, or else those that have the name that was found. */
static bool peers_add(const GArray *peers, enum clause_kind kind, const HostAddress *found,
                      Rule *rule, GError **error)
{
    ARRAY_FOREACH (const Peer, peer, peers) {
        if (g_strcmp0(peer->host, found ? found->name : NULL) != 0)
            continue;
        struct clause clause = {.low = peer->ports.low,
                                .high = peer->ports.high,
                                .prefix = found ? 128 : (uint8_t)peer->prefix,
                                .kind = kind};
        memcpy(clause.address, found ? &found->address : &peer->address, sizeof clause.address);
        if (!rule_add_clause(rule, clause, error))
            return false;
    }
    return true;
}

static bool traffic_add_address(const Traffic *traffic, const HostAddress *found, Rule *rule,
                                GError **error)
{
    return peers_add(traffic->exceptions, CLAUSE_EXCEPT, found, rule, error) &&
           peers_add(traffic->peers, CLAUSE_PEER, found, rule, error);
}

bool traffic_follow_names(const Traffic *traffic, Hostnames *hostnames, const Selection *selection,
                          Rule *rule, bool *changed, GError **error)
{
    g_autoptr(GArray) addresses = hostnames ? hostnames_poll(hostnames, selection) : NULL;
    ARRAY_FOREACH (const HostAddress, found, addresses) {
        *changed = true;
        if (!traffic_add_address(traffic, found, rule, error))
            return false;
    }
    return true;
}

bool traffic_add_clauses(const Traffic *traffic, Rule *rule, GError **error)
{
    g_autoptr(GArray) clauses = g_array_new(false, false, sizeof(struct clause));
    ARRAY_FOREACH (const PortRange, range, traffic->ports) {
        struct clause clause = {.low = range->low, .high = range->high, .kind = CLAUSE_PORT};
        g_array_append_val(clauses, clause);
    }
    ARRAY_FOREACH (const Protocol, protocol, traffic->protocols) {
        const uint16_t *numbers = protocol_numbers[*protocol];
        struct clause clause = {.low = numbers[0], .high = numbers[1], .kind = CLAUSE_PROTOCOL};
        g_array_append_val(clauses, clause);
    }
    ARRAY_FOREACH (char *const, device, traffic->devices) {
        struct clause clause = {.kind = CLAUSE_DEVICE};
        g_strlcpy((char *)clause.address, *device, sizeof clause.address);
        g_array_append_val(clauses, clause);
    }
    ARRAY_FOREACH (const struct clause, clause, clauses)
        if (!rule_add_clause(rule, *clause, error))
            return false;
    return traffic_add_address(traffic, NULL, rule, error);
}

static void peers_collect_names(const GArray *peers, GHashTable *names)
{
    ARRAY_FOREACH (const Peer, peer, peers)
        if (peer->host)
            g_hash_table_add(names, peer->host);
}

bool traffic_resolve(const Traffic *traffic, const Selection *selection, Hostnames **hostnames,
                     GError **error)
{
    g_autoptr(GHashTable) unique = g_hash_table_new(g_str_hash, g_str_equal);
    peers_collect_names(traffic->peers, unique);
    peers_collect_names(traffic->exceptions, unique);
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(unique, NULL);
    *hostnames = names[0] ? hostnames_new(names, selection, error) : NULL;
    return !names[0] || *hostnames;
}

/* A bridge or bond sees the namespace's packets itself, so its ports count only by name. */
bool traffic_crosses(const Traffic *traffic, const Link *link)
{
    ARRAY_FOREACH (char *const, device, traffic->devices)
        if (g_str_equal(*device, link->name))
            return true;
    return !traffic->steered && !traffic->devices && !(link->flags & DEVICE_PORT);
}
