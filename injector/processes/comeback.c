#include "injector/processes/comeback.h"

#include "injector/sockets.h"

/* It holds no namespace, which would keep a dead container's interfaces alive. */
struct Comeback {
    GArray *before, *victims; /* Process */
    bool lost_main;
    GHashTable *listeners; /* inode to port: every TCP listener beside the target, beforehand */
    GHashTable *held;      /* the inodes among those that the victims held */
    GHashTable *ports;     /* and their ports */
    bool listened_here;    /* in the agent's namespace */
};

static void listener_add(void *listeners, const struct inet_diag_msg *found)
{
    g_hash_table_insert(listeners, GSIZE_TO_POINTER(found->idiag_inode),
                        GUINT_TO_POINTER(ntohs(found->id.idiag_sport)));
}

/* A namespace that cannot be asked shows no listener: its process has just ended, as a rule. */
static GHashTable *listeners_survey(const Selection *selection, bool here_too)
{
    GHashTable *listeners = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) processes = g_array_copy(selection->processes);
    Process own;
    if (here_too && process_read(getpid(), &own))
        g_array_append_val(processes, own);
    g_autoptr(GPtrArray) namespaces = netns_of_processes(processes, NULL);
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces) {
        g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, NULL);
        if (netlink)
            sockets_visit(netlink, (SocketFilter){IPPROTO_TCP, 1U << TCP_LISTEN, 0}, listener_add,
                          listeners, NULL);
    }
    return listeners;
}

static bool comeback_note_socket(void *context, G_GNUC_UNUSED int fd, ino_t inode)
{
    Comeback *comeback = context;
    void *port = g_hash_table_lookup(comeback->listeners, GSIZE_TO_POINTER(inode));
    if (port) {
        g_hash_table_add(comeback->held, GSIZE_TO_POINTER(inode));
        g_hash_table_add(comeback->ports, port);
    }
    return true;
}

Comeback *comeback_new(const Selection *selection, GArray *victims)
{
    Comeback *comeback = g_new(Comeback, 1);
    *comeback = (Comeback){
        .before = g_array_copy(selection->processes),
        .victims = g_array_ref(victims),
        .lost_main = pids_contain(victims, selection->main_pid),
        .listeners = listeners_survey(selection, false),
        .held = g_hash_table_new(NULL, NULL),
        .ports = g_hash_table_new(NULL, NULL),
    };
    ino_t here = pid_netns(getpid());
    ARRAY_FOREACH (const Process, victim, victims) {
        unsigned known = g_hash_table_size(comeback->held);
        process_visit_sockets(victim, comeback_note_socket, comeback);
        if (victim->netns == here && g_hash_table_size(comeback->held) > known)
            comeback->listened_here = true;
    }
    return comeback;
}

void comeback_free(Comeback *comeback)
{
    if (!comeback)
        return;
    g_array_unref(comeback->before);
    g_array_unref(comeback->victims);
    g_hash_table_unref(comeback->listeners);
    g_hash_table_unref(comeback->held);
    g_hash_table_unref(comeback->ports);
    g_free(comeback);
}

static bool comeback_is_replaced(const Comeback *comeback, const Selection *selection)
{
    if (comeback->lost_main)
        return selection->main_pid && !pids_contain(comeback->before, selection->main_pid);
    /* The selection may date from just before a victim's end. */
    unsigned living = 0;
    ARRAY_FOREACH (const Process, process, selection->processes)
        living += !pids_contain(comeback->victims, process->pid);
    return living >= comeback->before->len;
}

/* A listener that outlived the victims, in their parent or in systemd, proves nothing by itself. */
static bool comeback_listens(const Comeback *comeback, const Selection *selection, bool replaced)
{
    g_autoptr(GHashTable) listeners = listeners_survey(selection, comeback->listened_here);
    GHashTableIter each;
    g_hash_table_iter_init(&each, listeners);
    for (void *inode, *port; g_hash_table_iter_next(&each, &inode, &port);) {
        bool fresh = !g_hash_table_contains(comeback->listeners, inode);
        if (fresh ? g_hash_table_contains(comeback->ports, port)
                  : replaced && g_hash_table_contains(comeback->held, inode))
            return true;
    }
    return false;
}

ComebackState comeback_check(const Comeback *comeback, const Selection *selection)
{
    ARRAY_FOREACH (const Process, victim, comeback->victims)
        if (process_is_running(victim))
            return COMEBACK_SURVIVING;
    bool replaced = comeback_is_replaced(comeback, selection);
    if (g_hash_table_size(comeback->ports) ? comeback_listens(comeback, selection, replaced)
                                           : replaced)
        return COMEBACK_BACK;
    return replaced ? COMEBACK_DEAF : COMEBACK_AWAY;
}
