#include "injector/intercept/pool.h"

#include <bpf/bpf.h>
#include <signal.h>

#include "injector/intercept/holders.h"
#include "injector/intercept/origin.h"
#include "injector/intercept/silence.h"
#include "injector/sockets.h"
#include "injector/targets/status.h"

#define SHORTEST_REST (5 * MILLISECOND)

/* A connection that waits this long for an answer is taken to be idle after all. */
#define LONGEST_ANSWER (5 * SECOND)

/* One that is in its handshake is already past steering. */
static const SocketFilter open_connections = {
    IPPROTO_TCP, 1U << TCP_ESTABLISHED | 1U << TCP_SYN_SENT | 1U << TCP_SYN_RECV, 0};

struct Pool {
    const Network *network;
    Tamper *tamper;
    bool serves;
    GThread *thread;

    GMutex lock;
    GCond changed;
    GPtrArray *namespaces;
    GArray *processes;
    bool started, stale, closing;

    /* The thread's, once it has started. */
    GHashTable *elders;     /* cookies of the connections from before the fault */
    GArray *pooled;         /* Pooled */
    GHashTable *unaccepted; /* cookies of those that no process has yet */
};

typedef struct {
    const Pool *pool;
    Holder holder;
    Instant due; /* NEVER once it is dealt with */
} Pooled;

typedef struct {
    const Pool *pool;
    uint64_t netns;
    GHashTable *only; /* a set of cookies, or NULL */
    GHashTable *listening, *inodes, *unaccepted;
} Scan;

static void scan_note_listener(void *context, const struct inet_diag_msg *found)
{
    g_hash_table_add(((Scan *)context)->listening, GUINT_TO_POINTER(found->id.idiag_sport));
}

static void address_store(__u64 halves[2], struct in6_addr address)
{
    union {
        struct in6_addr whole;
        __u64 halves[2];
    } both = {address};
    halves[0] = both.halves[0];
    halves[1] = both.halves[1];
}

/* As the kernel saw it when it opened. But an elder is closed whatever `flows` says, since its
 * successor takes a chance of its own, and the share would otherwise be taken twice. */
static struct inquiry scan_recall(const Scan *scan, const struct inet_diag_msg *found)
{
    Terminal local = socket_local(found), peer = socket_peer(found);
    struct inquiry inquiry = {.ends = {.peer_port = ntohs(peer.port), .protocol = IPPROTO_TCP},
                              .netns = scan->netns,
                              .door = scan->pool->serves};
    address_store(inquiry.ends.peer, peer.address);
    if (scan->pool->serves) {
        address_store(inquiry.ends.local, local.address);
        inquiry.ends.local_port = ntohs(local.port);
    } else {
        inquiry.dice = socket_cookie(found);
    }
    if (g_hash_table_contains(scan->pool->elders, GSIZE_TO_POINTER(socket_cookie(found))))
        inquiry.dice = LOADED_DICE;
    return inquiry;
}

static void scan_note_connection(void *context, const struct inet_diag_msg *found)
{
    const Scan *scan = context;
    const Pool *pool = scan->pool;
    void *cookie = GSIZE_TO_POINTER(socket_cookie(found));
    bool accepted = g_hash_table_contains(scan->listening, GUINT_TO_POINTER(found->id.idiag_sport));
    if (accepted != pool->serves || (scan->only && !g_hash_table_contains(scan->only, cookie)))
        return;
    struct arrival arrival = {.inquiry = scan_recall(scan, found)};
    if (!rule_hears(pool->network, pool->tamper->slot, &arrival, true))
        return;
    if (found->idiag_inode)
        g_hash_table_add(scan->inodes, GSIZE_TO_POINTER(found->idiag_inode));
    else
        g_hash_table_add(scan->unaccepted, cookie);
}

static void pool_scan(Pool *pool, const GPtrArray *namespaces, const GArray *processes, bool whole)
{
    g_autoptr(GHashTable) before = pool->unaccepted;
    g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
    pool->unaccepted = g_hash_table_new(NULL, NULL);
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces) {
        g_autoptr(GHashTable) listening = g_hash_table_new(NULL, NULL);
        g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, NULL);
        Scan scan = {pool,      netns->cookie, whole ? NULL : before,
                     listening, inodes,        pool->unaccepted};
        SocketFilter listeners = {IPPROTO_TCP, 1U << TCP_LISTEN, 0};
        if (netlink && sockets_visit(netlink, listeners, scan_note_listener, &scan, NULL))
            sockets_visit(netlink, open_connections, scan_note_connection, &scan, NULL);
    }
    if (whole)
        g_array_set_size(pool->pooled, 0);
    g_autoptr(GArray) holders = holders_find(processes, inodes);
    ARRAY_FOREACH (const Holder, holder, holders)
        g_array_append_vals(pool->pooled, &(Pooled){pool, *holder, 0}, 1);
}

static bool process_dies_of_sigpipe(pid_t pid)
{
    ThreadStatus status = thread_status(pid);
    return !((status.blocked | status.ignored | status.caught) >> (SIGPIPE - 1) & 1);
}

/* Both ends see an orderly end. But a write to a shut socket raises SIGPIPE, so a process that
 * would die of that gets a reset instead. */
static bool socket_end(int socket, pid_t pid)
{
    if (process_dies_of_sigpipe(pid))
        return connect(socket, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)) == 0;
    return shutdown(socket, SHUT_RDWR) == 0;
}

static void pooled_try(void *context, int socket)
{
    Pooled *pooled = context;
    const Pool *pool = pooled->pool;
    struct owner owner = {0};
    Silence silence = {0};
    bpf_map_lookup_elem(bpf_map__fd(pool->network->bpf->maps.owners), &socket, &owner);
    if (owner.spared || owner.detour.role != ROLE_NONE ||
        !silence_measure(socket, pool->serves, &silence))
        return;
    Duration quiet = pool->tamper->settings->quiet;
    Duration wanted = silence.awaited ? LONGEST_ANSWER : quiet;
    if (silence.length >= wanted && socket_end(socket, pooled->holder.process.pid))
        tamper_tally(pool->tamper, TALLY_RECONNECTED);
    else
        pooled->due = clock_now() + (silence.length < quiet ? quiet - silence.length : quiet);
}

/* Returns when to come back. */
static Instant pool_sweep(Pool *pool)
{
    Instant next = g_hash_table_size(pool->unaccepted) > 0 ? clock_now() + QUIET : NEVER;
    for (unsigned index = pool->pooled->len; index-- > 0 && !pool->tamper->stopped;) {
        Pooled *pooled = &g_array_index(pool->pooled, Pooled, index);
        if (pooled->due <= clock_now()) {
            pooled->due = NEVER;
            holder_borrow(&pooled->holder, pooled_try, pooled);
        }
        next = MIN(next, pooled->due);
        if (pooled->due == NEVER)
            g_array_remove_index_fast(pool->pooled, index);
    }
    if (!pool->tamper->stopped)
        pool->tamper->tallies[TALLY_UNREACHED] = pool->pooled->len;
    return next == NEVER ? NEVER : MAX(next, clock_now() + SHORTEST_REST);
}

static void *pool_run(void *context)
{
    Pool *pool = context;
    Instant next = NEVER;
    g_mutex_lock(&pool->lock);
    while (!pool->closing) {
        if (!(pool->started && pool->stale) && clock_now() < next) {
            g_cond_wait_until(&pool->changed, &pool->lock, next / MICROSECOND + 1);
            continue;
        }
        g_autoptr(GPtrArray) namespaces = g_ptr_array_ref(pool->namespaces);
        g_autoptr(GArray) processes = g_array_ref(pool->processes);
        bool whole = pool->stale;
        pool->stale = false;
        g_mutex_unlock(&pool->lock);
        if (whole || g_hash_table_size(pool->unaccepted) > 0)
            pool_scan(pool, namespaces, processes, whole);
        next = pool_sweep(pool);
        g_mutex_lock(&pool->lock);
    }
    g_mutex_unlock(&pool->lock);
    return NULL;
}

Pool *pool_new(const Network *network, Tamper *tamper, GError **error)
{
    Pool *pool = g_new(Pool, 1);
    *pool = (Pool){network,
                   tamper,
                   tamper->settings->traffic.ports != NULL,
                   .namespaces = g_ptr_array_new(),
                   .processes = g_array_new(false, false, sizeof(Process)),
                   .elders = g_hash_table_new(NULL, NULL),
                   .pooled = g_array_new(false, false, sizeof(Pooled)),
                   .unaccepted = g_hash_table_new(NULL, NULL)};
    pool->thread = g_thread_try_new("squall", pool_run, pool, error);
    if (!pool->thread)
        g_clear_pointer(&pool, pool_free);
    return pool;
}

static void pool_note_elder(void *pool, const struct inet_diag_msg *found)
{
    g_hash_table_add(((Pool *)pool)->elders, GSIZE_TO_POINTER(socket_cookie(found)));
}

static void pool_note_elders(Pool *pool)
{
    PTR_ARRAY_FOREACH (const Netns, netns, pool->namespaces) {
        g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, NULL);
        if (netlink)
            sockets_visit(netlink, open_connections, pool_note_elder, pool, NULL);
    }
}

void pool_aim(Pool *pool, GPtrArray *namespaces, GArray *processes, bool anew)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    g_ptr_array_unref(pool->namespaces);
    g_array_unref(pool->processes);
    pool->namespaces = g_ptr_array_ref(namespaces);
    pool->processes = g_array_copy(processes);
    pool->stale |= anew;
    if (!pool->started)
        pool_note_elders(pool);
    g_cond_signal(&pool->changed);
}

void pool_start(Pool *pool)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&pool->lock);
    pool->started = true;
    g_cond_signal(&pool->changed);
}

void pool_free(Pool *pool)
{
    g_mutex_lock(&pool->lock);
    pool->closing = true;
    g_cond_signal(&pool->changed);
    g_mutex_unlock(&pool->lock);
    if (pool->thread)
        g_thread_join(pool->thread);
    g_ptr_array_unref(pool->namespaces);
    g_array_unref(pool->processes);
    g_hash_table_unref(pool->elders);
    g_array_unref(pool->pooled);
    g_hash_table_unref(pool->unaccepted);
    g_free(pool);
}
