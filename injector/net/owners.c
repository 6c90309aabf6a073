#include "injector/net/owners.h"

#include <bpf/bpf.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "injector/net/backlog.h"
#include "injector/targets/classes.h"

/* The second look finds connections that were accepted during the first. */
#define LOOKS 2

struct Owners {
    Rule *rule;
    GHashTable *known; /* Known, by pid */
    unsigned round;
};

typedef struct {
    uint64_t start_time;
    bool spared;
    unsigned looks, round;
} Known;

bool owners_describe(const Network *network, const Target *target, const Selection *selection,
                     struct rule *draft, GError **error)
{
    draft->netns = selection->netns ? selection->netns->cookie : 0;
    draft->cgroup = selection->cgroup_id;
    if (!selection_is_namespace(selection))
        draft->flags |= RULE_OWNED;
    if (!selection->by_process)
        return true;
    if (network->bpf->rodata->pids_unknown)
        return raise_error(error, ERROR_REFUSED,
                           "this kernel cannot tell processes' sockets apart for an agent in a PID "
                           "namespace: run it in the host's, or target a cgroup or a netns");
    draft->flags |= RULE_BY_PROCESS;

    /* A name that fills the kernel's field may be the start of another. */
    if (target->pids || target->args || target->listens ||
        (target->process && strlen(target->process) >= NAME_SIZE - 1))
        return true;
    if (target->process) {
        draft->flags |= RULE_BY_NAME;
        g_strlcpy((char *)draft->name, target->process, sizeof draft->name);
    }
    if (target->user) {
        draft->flags |= RULE_BY_USER;
        draft->uid = selection->uid;
    }
    return true;
}

Owners *owners_new(Rule *rule)
{
    Owners *owners = g_new(Owners, 1);
    *owners = (Owners){.rule = rule, .known = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return owners;
}

void owners_free(Owners *owners)
{
    g_hash_table_unref(owners->known);
    g_free(owners);
}

typedef struct {
    Rule *rule;
    const Process *process;
    int pidfd;
    bool spared;
    bool *changed;
    GError **error;
    bool failed;
} Labelling;

/* Whether the classifier can tell unaided, which keeps a busy target from filling the table. */
static bool owner_is_covered(const Labelling *job, const struct owner *owner)
{
    const struct rule *rule = job->rule->shared;
    if (rule_has_member(job->rule, MEMBER_SOCKET, owner->inodes[0]))
        return true;
    bool inside = !rule->cgroup;
    for (int level = 0; level < CGROUP_DEPTH; level++)
        inside |= owner->cgroups[level] == rule->cgroup;
    return inside && owner->born >= rule->since && owner->pid == (uint32_t)job->process->pid;
}

static bool socket_label(const Labelling *job, int socket)
{
    int map = bpf_map__fd(job->rule->network->bpf->maps.owners);
    struct owner owner = {0};
    struct stat status;
    int domain = 0;
    socklen_t size = sizeof domain;
    if (getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &size) < 0 ||
        (domain != AF_INET && domain != AF_INET6) || fstat(socket, &status) < 0)
        return true;
    bpf_map_lookup_elem(map, &socket, &owner);

    /* The hook knew better who made a socket: this process may have run another program since. */
    if (job->spared ? owner.born || owner.spared : owner_is_covered(job, &owner))
        return true;
    owner.spared |= job->spared;
    if (owner.inodes[0] != status.st_ino) {
        owner.inodes[1] = owner.inodes[0];
        owner.inodes[0] = status.st_ino;
    }
    *job->changed = true;
    if (bpf_map_update_elem(map, &socket, &owner, BPF_ANY) < 0)
        return raise_errno(job->error, errno, "cannot label a socket of PID %d", job->process->pid);
    return job->spared || (rule_add_member(job->rule, MEMBER_SOCKET, status.st_ino, job->error) &&
                           backlog_enrol(job->rule, job->process, socket, job->error));
}

static bool socket_visit(void *context, int fd, ino_t inode)
{
    Labelling *job = context;
    if (rule_has_member(job->rule, MEMBER_SOCKET, inode))
        return true;
    auto_fd socket = pidfd_getfd(job->pidfd, fd, 0);
    if (socket >= 0)
        job->failed = !socket_label(job, socket);
    else if (errno != EBADF && errno != ESRCH && process_read(job->process->pid, &(Process){0}))
        job->failed = !raise_errno(job->error, errno, "cannot reach the sockets of PID %d",
                                   job->process->pid);
    return !job->failed;
}

static bool sockets_label(void *context, GError **error)
{
    Labelling *job = context;
    job->error = error;
    process_visit_sockets(job->process, socket_visit, job);
    return !job->failed;
}

static bool process_label(Labelling job)
{
    if (!job.spared && (job.rule->shared->flags & RULE_BY_PROCESS) &&
        !rule_has_member(job.rule, MEMBER_PROCESS, (uint64_t)job.process->pid)) {
        *job.changed = true;
        if (!rule_add_member(job.rule, MEMBER_PROCESS, (uint64_t)job.process->pid, job.error))
            return false;
    }
    auto_fd pidfd = process_open(job.process);
    if (pidfd < 0)
        return errno == ESRCH ||
               raise_errno(job.error, errno, "cannot open PID %d", job.process->pid);
    job.pidfd = pidfd;

    /* The cgroups of a process that has just ended may have gone with it. */
    GError **error = job.error;
    g_autoptr(GError) failure = NULL;
    if (classes_enter(job.process, sockets_label, &job, &failure) ||
        !process_is_running(job.process))
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}

static Known *owners_meet(Owners *owners, const Process *process, bool spared)
{
    Known *known = g_hash_table_lookup(owners->known, GINT_TO_POINTER(process->pid));
    if (!known || known->start_time != process->start_time || known->spared != spared) {
        known = g_new(Known, 1);
        *known = (Known){.start_time = process->start_time, .spared = spared};
        g_hash_table_insert(owners->known, GINT_TO_POINTER(process->pid), known);
    }
    known->round = owners->round;
    return known;
}

/* Its id may go to another process. */
static gboolean known_has_left(void *pid, void *known, void *context)
{
    Owners *owners = context;
    bool left = ((const Known *)known)->round != owners->round;
    if (left)
        rule_remove_member(owners->rule, MEMBER_PROCESS, (uint64_t)GPOINTER_TO_INT(pid));
    return left;
}

/* A target that has restarted may have a new cgroup or namespace. One that is away keeps the old,
 * since 0 would stand for any. */
static void id_follow(__u64 *id, uint64_t now, bool *changed)
{
    if (now && now != *id) {
        shared_store(*id, now);
        *changed = true;
    }
}

bool owners_follow(Owners *owners, const Selection *selection, bool *changed, GError **error)
{
    struct rule *rule = owners->rule->shared;
    id_follow(&rule->cgroup, selection->cgroup_id, changed);
    id_follow(&rule->netns, selection->netns ? selection->netns->cookie : 0, changed);

    owners->round++;
    ARRAY_FOREACH (const Process, process, selection->processes) {
        bool spared = process_is_spared(process);
        if (!spared && !(rule->flags & RULE_OWNED))
            continue;
        Known *known = owners_meet(owners, process, spared);
        if (known->looks == LOOKS)
            continue;
        known->looks++;
        if (!process_label((Labelling){owners->rule, process, -1, spared, changed, error, false}))
            return false;
    }
    g_hash_table_foreach_remove(owners->known, known_has_left, owners);
    return true;
}
