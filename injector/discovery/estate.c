#include "injector/discovery/estate.h"

#include <sys/socket.h>

#include "common/text.h"
#include "injector/sockets.h"

#define OPEN_STATES                                                                                \
    (1U << TCP_ESTABLISHED | 1U << TCP_SYN_SENT | 1U << TCP_CLOSE_WAIT | 1U << TCP_FIN_WAIT1 |     \
     1U << TCP_FIN_WAIT2)

/* Of /proc/net/unix. */
enum { UNIX_FLAGS = 3, UNIX_STATE = 5, UNIX_INODE, UNIX_PATH, UNIX_COLUMNS };

typedef struct {
    Estate *estate;
    bool whole;         /* the target is the namespace */
    GHashTable *inodes; /* a set: the target's sockets or, of a whole namespace, the others */

    /* In one namespace, for one transport. */
    uint16_t transport;
    GHashTable *bound; /* a set of GBytes: anybody's listeners */
    unsigned first_ephemeral;
} Search;

void estate_free(Estate *estate)
{
    g_hash_table_unref(estate->connections);
    g_array_unref(estate->listeners);
    g_ptr_array_unref(estate->paths);
    g_free(estate);
}

unsigned estate_count(const Estate *estate, const struct contact *contact)
{
    g_autoptr(GBytes) key = g_bytes_new_static(contact, sizeof *contact);
    return GPOINTER_TO_UINT(g_hash_table_lookup(estate->connections, key));
}

static bool estate_has_room(Estate *estate, unsigned count)
{
    estate->crowded |= count >= MAX_CONTACTS;
    return count < MAX_CONTACTS;
}

static bool search_owns(const Search *search, uint64_t inode)
{
    return inode && g_hash_table_contains(search->inodes, GSIZE_TO_POINTER(inode)) != search->whole;
}

static struct contact search_contact(const Search *search, Terminal end, bool served)
{
    struct contact contact = {
        .port = ntohs(end.port), .transport = search->transport, .served = served};
    memcpy(contact.address, &end.address, sizeof contact.address);
    return contact;
}

static void listener_note(void *context, const struct inet_diag_msg *found)
{
    Search *search = context;
    struct contact contact = search_contact(search, socket_local(found), true);
    g_hash_table_add(search->bound, g_bytes_new(&contact, sizeof contact));
    if (search_owns(search, found->idiag_inode) &&
        estate_has_room(search->estate, search->estate->listeners->len))
        g_array_append_val(search->estate->listeners, contact);
}

/* The listener may be another's, as when a service is started for each connection. */
static bool connection_is_served(const Search *search, Terminal local, Terminal peer)
{
    const struct in6_addr any_ipv4 = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    const struct in6_addr addresses[] = {
        local.address, in6addr_any, IN6_IS_ADDR_V4MAPPED(&local.address) ? any_ipv4 : in6addr_any};
    for (size_t index = 0; index < G_N_ELEMENTS(addresses); index++) {
        struct contact contact =
            search_contact(search, (Terminal){addresses[index], local.port}, true);
        g_autoptr(GBytes) key = g_bytes_new_static(&contact, sizeof contact);
        if (g_hash_table_contains(search->bound, key))
            return true;
    }
    return ports_look_served(ntohs(local.port), ntohs(peer.port), search->first_ephemeral);
}

static void connection_note(void *context, const struct inet_diag_msg *found)
{
    Search *search = context;
    if (!search_owns(search, found->idiag_inode))
        return;
    Terminal local = socket_local(found), peer = socket_peer(found);
    bool served = found->idiag_state != TCP_SYN_SENT && connection_is_served(search, local, peer);
    struct contact contact =
        search_contact(search, served ? (Terminal){.port = local.port} : peer, served);
    Estate *estate = search->estate;
    unsigned count = estate_count(estate, &contact);
    if (count || estate_has_room(estate, g_hash_table_size(estate->connections)))
        g_hash_table_insert(estate->connections, g_bytes_new(&contact, sizeof contact),
                            GUINT_TO_POINTER(count + 1));
}

static bool search_transport(Search *search, Netlink *netlink, uint16_t transport, GError **error)
{
    g_autoptr(GHashTable) bound = bytes_table_new(NULL);
    search->bound = bound;
    search->transport = transport;
    SocketFilter listening = {transport, 1U << (transport == IPPROTO_TCP ? TCP_LISTEN : TCP_CLOSE),
                              0};
    bool done = sockets_visit(netlink, listening, listener_note, search, error) &&
                sockets_visit(netlink, (SocketFilter){transport, OPEN_STATES, 0}, connection_note,
                              search, error);
    search->bound = NULL;
    return done;
}

static void unix_note(Search *search, char *line)
{
    char *columns[UNIX_COLUMNS] = {0};
    for (int index = 0; index < UNIX_PATH; index++)
        columns[index] = strtok_r(index ? NULL : line, " ", &columns[UNIX_PATH]);
    if (!columns[UNIX_INODE] ||
        !search_owns(search, g_ascii_strtoull(columns[UNIX_INODE], NULL, 10)))
        return;
    Estate *estate = search->estate;
    if (!g_str_equal(columns[UNIX_FLAGS], "00010000"))
        estate->unix_connections += g_str_equal(columns[UNIX_STATE], "03") && !*columns[UNIX_PATH];
    else if (estate_has_room(estate, estate->paths->len))
        g_ptr_array_add(estate->paths, text_printable(columns[UNIX_PATH], -1));
}

/* In the namespace. */
static bool search_files(void *context, GError **error G_GNUC_UNUSED)
{
    Search *search = context;
    g_autofree char *range = NULL;
    g_file_get_contents("/proc/sys/net/ipv4/ip_local_port_range", &range, NULL, NULL);
    search->first_ephemeral = range ? (unsigned)g_ascii_strtoull(range, NULL, 10) : 0;
    g_autofree char *table = NULL;
    char *rest = NULL;
    if (g_file_get_contents("/proc/thread-self/net/unix", &table, NULL, NULL))
        for (char *line = table; (line = strtok_r(line, "\n", &rest)); line = NULL)
            unix_note(search, line);
    return true;
}

static bool search_namespace(Search *search, const Netns *netns, GError **error)
{
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, error);
    if (!netlink || !netns_enter(netns, search_files, search, error))
        return false;
    Estate *estate = search->estate;
    estate->first_ephemeral = MIN(estate->first_ephemeral, search->first_ephemeral);
    estate->abroad |= netns->inode != pid_netns(getpid());
    return search_transport(search, netlink, IPPROTO_TCP, error) &&
           search_transport(search, netlink, IPPROTO_UDP, error);
}

static bool inode_note(void *inodes, int fd G_GNUC_UNUSED, ino_t inode)
{
    g_hash_table_add(inodes, GSIZE_TO_POINTER(inode));
    return true;
}

Estate *estate_take(const Selection *selection, GError **error)
{
    g_autoptr(Estate) estate = g_new(Estate, 1);
    *estate = (Estate){bytes_table_new(NULL), g_array_new(false, false, sizeof(struct contact)),
                       g_ptr_array_new_with_free_func(g_free), .first_ephemeral = UINT16_MAX};
    if (selection->empty)
        return g_steal_pointer(&estate);
    g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
    Search search = {estate, selection_is_namespace(selection), .inodes = inodes};
    ARRAY_FOREACH (const Process, process, selection->processes)
        if (process_is_spared(process) == search.whole)
            process_visit_sockets(process, inode_note, inodes);
    g_autoptr(GPtrArray) namespaces = selection_namespaces(selection, error);
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces)
        if (!search_namespace(&search, netns, error))
            return NULL;
    return namespaces ? g_steal_pointer(&estate) : NULL;
}
