/* `peer: {hosts: ...}`: hosts as the far end of a network fault. */
#include "common/endpoint.h"
#include "common/protocol.h"
#include "controller/model/model.h"

/* The kernel compares each of the target's packets with each address. */
#define MAX_ADDRESSES 4096

/* Every struck host is sent the whole list. */
#define MAX_ADDRESSES_SENT 1000000

typedef struct {
    Selector *hosts;
    PortRange ports; /* 0 for all */
    char *stand_in;  /* a name that can never resolve */
} PeerGroup;

/* What a peer's text is made of, since a host leaves out its own addresses whatever the port. */
typedef struct {
    char *address; /* NULL for a peer that was written out */
    json_t *text;
} FarEnd;

const Param peer_group_params[] = {
    {"hosts", &param_peer_selector, offsetof(PeerGroup, hosts), "the hosts at the far end",
     .flags = PARAM_REQUIRED},
    {"port", &param_ports, offsetof(PeerGroup, ports), .help = "their port, or a range"},
    {0},
};

static void group_free(void *data)
{
    PeerGroup *group = data;
    params_clear(peer_group_params, group);
    g_free(group->stand_in);
    g_free(group);
}

/* Turns the node into its stand-in, if it names hosts. */
static bool group_take(Step *step, Node *peer, GError **error)
{
    if (peer->kind != NODE_MAP)
        return true;
    if (!step->peer_groups)
        step->peer_groups = g_ptr_array_new_with_free_func(group_free);
    PeerGroup *group = g_new0(PeerGroup, 1);
    g_ptr_array_add(step->peer_groups, group);
    group->stand_in = g_strdup_printf("hosts-%u.invalid", step->peer_groups->len);
    if (!params_load(peer, peer_group_params, group, error))
        return false;
    g_clear_pointer(&peer->children, g_ptr_array_unref);
    peer->kind = NODE_SCALAR;
    peer->text = g_strdup(group->stand_in);
    return selector_check_single(group->hosts, error);
}

Node *step_take_peer_hosts(Step *step, const Node *node, GError **error)
{
    g_autoptr(Node) copy = node_copy(node);
    Node *peers = node_get(copy, "peer");
    if (peers && !group_take(step, peers, error))
        return NULL;
    PTR_ARRAY_FOREACH (Node, peer, peers ? peers->children : NULL)
        if (!group_take(step, peer, error))
            return NULL;
    return g_steal_pointer(&copy);
}

bool step_has_peer_hosts(const Step *step)
{
    return step->peer_groups != NULL;
}

bool step_vet_peers(const Step *step, const GPtrArray *struck, const Roster *roster, int64_t seed,
                    GError **error)
{
    PTR_ARRAY_FOREACH (const PeerGroup, group, step->peer_groups) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(GPtrArray) hosts =
            selector_choose_peers(group->hosts, struck, roster, seed, &cause);
        if (!hosts)
            return node_fail(error, group->hosts->node, "%s", cause->message);
    }
    return true;
}

static char *group_ports(const PeerGroup *group)
{
    return group->ports.low ? param_ports.format(NULL, &group->ports) : NULL;
}

void step_describe_peer_hosts(const Step *step, GString *description)
{
    PTR_ARRAY_FOREACH (const PeerGroup, group, step->peer_groups) {
        g_autofree char *hosts = selector_describe(group->hosts);
        g_autofree char *ports = group_ports(group);
        g_autofree char *text =
            g_strdup_printf("(hosts: %s%s%s)", hosts, ports ? "; port " : "", ports ? ports : "");
        g_string_replace(description, group->stand_in, text, 1);
    }
}

/* Borrowed text. */
static GPtrArray *host_addresses(const Host *host, const Census *census)
{
    GPtrArray *addresses = g_ptr_array_new();
    ARRAY_FOREACH (char *, address, host->addresses)
        g_ptr_array_add(addresses, *address);
    if (host->addresses || !census->statuses)
        return addresses;
    const json_t *reported = json_object_get(census->statuses[host->index], "addresses");
    for (size_t i = 0; i < json_array_size(reported); i++)
        if (json_is_string(json_array_get(reported, i)))
            g_ptr_array_add(addresses, (char *)json_string_value(json_array_get(reported, i)));
    return addresses;
}

static void far_end_clear(void *data)
{
    json_decref(((FarEnd *)data)->text);
}

static bool ends_add_host(GArray *ends, const Host *host, const char *ports, const Census *census,
                          GError **error)
{
    g_autoptr(GPtrArray) addresses = host_addresses(host, census);
    const char *absence = census->absences ? census->absences[host->index] : NULL;
    if (addresses->len == 0)
        return raise_error(error, ERROR_REFUSED,
                           "no address is known for the peer %s (%s); give it 'addresses' in %s",
                           host->name, absence ? absence : "its agent reports none",
                           census->roster->origin);
    PTR_ARRAY_FOREACH (char, address, addresses) {
        bool bare = *address != '[' && strchr(address, ':');
        g_autofree char *text =
            g_strconcat(bare ? "[" : "", address, bare ? "]" : "", ports ? ":" : "", ports, NULL);
        g_array_append_vals(ends, &(FarEnd){address, json_text(text)}, 1);
    }
    return true;
}

static bool ends_add_group(GArray *ends, const PeerGroup *group, const GPtrArray *struck,
                           const Census *census, int64_t seed, GError **error)
{
    g_autoptr(GPtrArray) hosts =
        selector_choose_peers(group->hosts, struck, census->roster, seed, error);
    if (!hosts) {
        g_prefix_error(error, "peer: ");
        return false;
    }
    g_autofree char *ports = group_ports(group);
    PTR_ARRAY_FOREACH (const Host, host, hosts)
        if (!ends_add_host(ends, host, ports, census, error))
            return false;
    if (ends->len > MAX_ADDRESSES || (size_t)ends->len * struck->len > MAX_ADDRESSES_SENT)
        return raise_error(error, ERROR_REFUSED,
                           "'peer' comes to %u addresses for each of %u hosts, and the most is %d "
                           "for one and %d in all; name the far end by its CIDR",
                           ends->len, struck->len, MAX_ADDRESSES, MAX_ADDRESSES_SENT);
    return true;
}

/* FarEnd. The stand-ins are in the order of the step's groups. */
static GArray *ends_find(const Step *step, json_t *peers, const GPtrArray *struck,
                         const Census *census, int64_t seed, GError **error)
{
    g_autoptr(GArray) ends = g_array_new(false, false, sizeof(FarEnd));
    g_array_set_clear_func(ends, far_end_clear);
    g_autoptr(json_t) list = json_is_array(peers) ? json_incref(peers) : json_pack("[O]", peers);
    const GPtrArray *groups = step->peer_groups;
    for (size_t i = 0, next = 0; i < json_array_size(list); i++) {
        json_t *peer = json_array_get(list, i);
        const PeerGroup *group = next < groups->len ? groups->pdata[next] : NULL;
        if (!group || g_strcmp0(json_string_value(peer), group->stand_in) != 0) {
            g_array_append_vals(ends, &(FarEnd){NULL, json_incref(peer)}, 1);
            continue;
        }
        next++;
        if (!ends_add_group(ends, group, struck, census, seed, error))
            return NULL;
    }
    return g_steal_pointer(&ends);
}

static json_t *ends_seen_from(const GArray *ends, const Host *host, const Census *census)
{
    g_autoptr(GPtrArray) own = host_addresses(host, census);
    json_t *peers = json_array();
    ARRAY_FOREACH (const FarEnd, end, ends)
        if (!end->address ||
            !g_ptr_array_find_with_equal_func(own, end->address, g_str_equal, NULL))
            json_array_append(peers, end->text);
    return peers;
}

static void spec_drop(void *spec)
{
    json_decref(spec);
}

GPtrArray *step_resolve_peers(const Step *step, const json_t *spec, const GPtrArray *struck,
                              const Census *census, int64_t seed, GError **error)
{
    g_autoptr(GArray) ends = NULL;
    if (step_has_peer_hosts(step)) {
        ends = ends_find(step, json_object_get(spec, "peer"), struck, census, seed, error);
        if (!ends)
            return NULL;
    }
    g_autoptr(GPtrArray) specs = g_ptr_array_new_with_free_func(spec_drop);
    PTR_ARRAY_FOREACH (const Host, host, struck) {
        json_t *copy = json_copy((json_t *)spec);
        g_ptr_array_add(specs, copy);
        if (!ends)
            continue;
        json_object_set_new(copy, "peer", ends_seen_from(ends, host, census));
        if (json_array_size(json_object_get(copy, "peer")) == 0) {
            g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                        "%s would have no peer, since 'peer' comes to its own addresses only",
                        host->name ? host->name : "this host");
            return NULL;
        }
    }
    return g_steal_pointer(&specs);
}
