/* The agent's side of seccomp notification: it gives a command's keeper the fault to apply. */
#include <sys/socket.h>

#include "common/protocol.h"
#include "injector/syscalls/means.h"
#include "injector/syscalls/seccomp/filter.h"
#include "injector/syscalls/seccomp/wire.h"

#define ANSWER_TIMEOUT_SECONDS 2

typedef struct {
    const Trap *trap;
    int socket;
    GArray *protected; /* Process: those that are marked in the gauge */
    bool mourned;      /* the keeper's death has been reported */
} KeeperLink;

static bool seccomp_exists(G_GNUC_UNUSED GError **error)
{
    return filter_is_supported();
}

/* Only a command that Squall has started has a keeper. */
static char *seccomp_offer(Fault *fault, const Selection *selection, G_GNUC_UNUSED GError **error)
{
    const char *cgroup = fault->spec->target.cgroup;
    auto_fd keeper = cgroup && !selection->by_process ? keeper_socket_connect(cgroup) : -1;
    if (keeper < 0 || agent_socket_trusted_peer(keeper) < 0)
        return NULL;
    return g_strdup("seccomp notification: each such call takes some microseconds longer, and a "
                    "signal whose handler lacks SA_RESTART can make it fail with EINTR, which "
                    "'means: ptrace' avoids");
}

/* The keeper compares these as soon as a program starts. Other keys wait for `follow`. */
static json_t *policies_protected_names(const GPtrArray *policies)
{
    json_t *names = json_array();
    PTR_ARRAY_FOREACH (const Policy, policy, policies)
        ARRAY_FOREACH (const Target, target, policy->protect)
            if (target->process)
                json_array_append_new(names, json_string(target->process));
    return names;
}

static bool orders_send(int keeper, const Trap *trap, const GPtrArray *policies)
{
    /* A path need not be UTF-8. */
    g_autofree char *path = g_strescape(trap->real_path ? trap->real_path : "", NULL);
    g_autoptr(json_t) orders =
        json_pack("{sO ss sI so}", "spec", trap->spec->json, "path", path, "seed",
                  (json_int_t)trap->seed, "protected", policies_protected_names(policies));
    g_autofree char *text = json_dumps(orders, JSON_COMPACT);
    const struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_SECONDS};
    char answer = 0;
    return text && setsockopt(keeper, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0 &&
           wire_send(keeper, text, trap->gauge_fd) &&
           TEMP_FAILURE_RETRY(read(keeper, &answer, 1)) == 1;
}

static void link_protect(KeeperLink *link, GArray *protected)
{
    g_autoptr(GArray) before = link->protected;
    link->protected = g_array_ref(protected);
    ARRAY_FOREACH (const Process, process, protected)
        link->trap->gauge->protected[process->pid] = true;
    ARRAY_FOREACH (const Process, process, before)
        link->trap->gauge->protected[process->pid] = pids_contain(protected, process->pid);
}

static void *seccomp_open(Fault *fault, Trap *trap, const Selection *selection, GError **error)
{
    auto_fd keeper = keeper_socket_connect(fault->spec->target.cgroup);
    if (keeper < 0 || !orders_send(keeper, trap, fault->policies)) {
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED,
                    "the command's keeper did not take the fault");
        return NULL;
    }
    KeeperLink *link = g_new(KeeperLink, 1);
    *link = (KeeperLink){.trap = trap, .socket = g_steal_fd(&keeper)};
    link_protect(link, selection->protected);
    return link;
}

static void seccomp_notice(void *state, bool turned)
{
    const KeeperLink *link = state;
    if (turned && !trap_strikes(link->trap, clock_now()))
        send(link->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static bool link_check(KeeperLink *link, GError **error)
{
    link->mourned = wire_is_cut(link->socket);
    return !link->mourned ||
           raise_error(error, ERROR_FAILED,
                       "the command's keeper has died, so the chosen calls of the command and its "
                       "children fail with ENOSYS until they exit");
}

static bool seccomp_follow(void *state, const Selection *selection, GError **error)
{
    link_protect(state, selection->protected);
    return link_check(state, error);
}

/* The command may have ended of the keeper's death before `follow` could see that. */
static bool seccomp_close(void *state, GError **error)
{
    g_autofree KeeperLink *link = state;
    bool sound = link->mourned || link_check(link, error);
    g_array_unref(link->protected);
    fd_clear(&link->socket);
    return sound;
}

const Means seccomp_means = {
    .name = "seccomp notification",
    .exists = seccomp_exists,
    .offer = seccomp_offer,
    .open = seccomp_open,
    .notice = seccomp_notice,
    .follow = seccomp_follow,
    .close = seccomp_close,
};
