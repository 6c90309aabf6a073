#include "injector/net/network.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/cgroup.h"
#include "injector/net/filters.h"
#include "injector/net/jitter.h"
#include "injector/net/stub.h"
#include "injector/net/veth.h"

/* gcc's analyser cannot see that libbpf keeps what the generated skeleton allocates. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

/* The kernel gives the first PID namespace this inode. */
#define FIRST_PID_NAMESPACE 0xEFFFFFFCU

/* Above four descriptors for each of the most devices that can be hooked. */
#define HIGH_DESCRIPTOR (4 * MAX_DEVICES + 2047)

static void network_free(Network *network)
{
    fd_clear(&network->lifeline);
    fd_clear(&network->tag_claim);
    fd_clear(&network->veth_stub);
    fd_clear(&network->tap_stub);
    network_bpf__destroy(network->bpf);
    g_ptr_array_unref(network->sites);
    g_array_unref(network->free_clauses);
    g_free(network);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Network, network_free)

static bool helper_exists(enum bpf_prog_type type, enum bpf_func_id helper)
{
    return libbpf_probe_bpf_helper(type, helper, NULL) == 1;
}

/* Agents know their own packets by a tag, so each reserves one: by a name that it binds, in the
 * abstract namespace, and never listens on. If all are taken it shares one. */
static uint32_t tag_claim(int socket)
{
    uint32_t tag = (uint32_t)getpid();
    for (int tried = 0; tried < AGENT_TAGS; tried++, tag++) {
        struct sockaddr_un name = {.sun_family = AF_UNIX};
        g_snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "squall-tag-%u", tag % AGENT_TAGS);
        if (bind(socket, (struct sockaddr *)&name, sizeof name) == 0)
            break;
    }
    return tag % AGENT_TAGS;
}

static bool programs_configure(struct network_bpf__rodata *settings, GError **error)
{
    settings->has_ipsec = helper_exists(BPF_PROG_TYPE_SCHED_CLS, BPF_FUNC_skb_get_xfrm_state);

    struct stat pids;
    if (stat("/proc/self/ns/pid", &pids) < 0)
        return raise_errno(error, errno, "cannot read /proc/self/ns/pid");
    if (pids.st_ino == FIRST_PID_NAMESPACE)
        return true;
    if (helper_exists(BPF_PROG_TYPE_CGROUP_SOCK, BPF_FUNC_get_ns_current_pid_tgid)) {
        settings->pid_namespace_device = pids.st_dev;
        settings->pid_namespace_inode = pids.st_ino;
    } else {
        settings->pids_unknown = true;
    }
    return true;
}

static bool programs_refuse(int number, GError **error)
{
    const char *remedy = number == EPERM
                             ? "run as root, with CAP_BPF, CAP_NET_ADMIN and CAP_SYS_ADMIN"
                             : "Squall needs Linux 6.1 or later, with CONFIG_BPF_SYSCALL, "
                               "CONFIG_CGROUP_BPF and CONFIG_NET_CLS_BPF";
    return raise_error(error, ERROR_REFUSED,
                       "the kernel does not load Squall's BPF programs (%s): %s",
                       g_strerror(number), remedy);
}

int descriptor_duplicate_high(int fd)
{
    int limit = MIN(getdtablesize(), HIGH_DESCRIPTOR + 1);
    return fcntl(fd, F_DUPFD_CLOEXEC, limit - MIN(MAX_DOORS + 1, limit / 8));
}

void network_reserve_descriptors(void)
{
    auto_fd widest = descriptor_duplicate_high(STDIN_FILENO);
}

static bool array_hold(const struct bpf_map *array, const struct bpf_program *program)
{
    int fd = bpf_program__fd(program);
    return bpf_map_update_elem(bpf_map__fd(array), &(uint32_t){0}, &fd, BPF_ANY) == 0;
}

static bool programs_load(Network *network, GError **error)
{
    libbpf_set_print(NULL);
    network->bpf = network_bpf__open();
    if (!network->bpf)
        return programs_refuse(errno, error);
    network->tag_claim = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    network->bpf->rodata->agent_tag = tag_claim(network->tag_claim);
    if (!programs_configure(network->bpf->rodata, error))
        return false;
    if (network_bpf__load(network->bpf) < 0)
        return programs_refuse(errno, error);

    network->shared = network->bpf->bss;
    network->shared->generation = 1;
    jitter_tabulate(network->shared->quantiles);

    if (!array_hold(network->bpf->maps.lifeline, network->bpf->progs.squall_classify) ||
        !array_hold(network->bpf->maps.lookup_line, network->bpf->progs.squall_lookup))
        return programs_refuse(errno, error);
    network->lifeline = descriptor_duplicate_high(bpf_map__fd(network->bpf->maps.lifeline));
    network->veth_stub = stub_load(network, PLACE_VETH, 0, error);
    if (network->veth_stub >= 0)
        network->tap_stub = stub_load(network, PLACE_TAP, 0, error);
    return network->tap_stub >= 0;
}

Network *network_get(Injector *injector, GError **error)
{
    if (injector->network)
        return injector->network;
    g_autoptr(Network) network = g_new(Network, 1);
    *network = (Network){
        .journal = injector->journal,
        .lifeline = -1,
        .tag_claim = -1,
        .veth_stub = -1,
        .tap_stub = -1,
        .sites = g_ptr_array_new(),
        .free_clauses = g_array_new(false, false, sizeof(uint16_t)),
        .clause_limit = 1,
    };
    if (!programs_load(network, error) ||
        !features_probe(&network->features, network->veth_stub, error))
        return NULL;
    injector->network = g_steal_pointer(&network);
    return injector->network;
}

void network_rest(Injector *injector)
{
    if (injector->network && injector->network->rule_count == 0 &&
        injector->network->watches[WATCH_OWNERS].users == 0)
        network_free(g_steal_pointer(&injector->network));
}

void network_touch(Network *network)
{
    __atomic_add_fetch(&network->shared->generation, 1, __ATOMIC_SEQ_CST);
}

static void link_free(void *link)
{
    bpf_link__destroy(link);
}

/* At the root, since a target's next process may start anywhere. The hooks only take notes, but for
 * those on `connect`, which ask the rules. */
static GPtrArray *watch_attach(const Network *network, Watch watch, GError **error)
{
    const struct network_bpf *bpf = network->bpf;
    const struct bpf_program *const programs[WATCHES][4] = {
        [WATCH_OWNERS] = {bpf->progs.squall_socket, bpf->progs.squall_send4,
                          bpf->progs.squall_send6},
        [WATCH_CONNECTS] = {bpf->progs.squall_connect4, bpf->progs.squall_connect6},
        [WATCH_LEGS] = {bpf->progs.squall_leg, bpf->progs.squall_peer4, bpf->progs.squall_peer6},
    };
    g_autofree char *root = cgroup_root(error);
    if (!root)
        return NULL;
    auto_fd cgroup = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GPtrArray) links = g_ptr_array_new_with_free_func(link_free);
    for (const struct bpf_program *const *program = programs[watch]; *program; program++) {
        struct bpf_link *link = cgroup < 0 ? NULL : bpf_program__attach_cgroup(*program, cgroup);
        if (!link) {
            error_set_errno(error, errno, "cannot attach a socket hook to the cgroup %s", root);
            return NULL;
        }
        g_ptr_array_add(links, link);
    }
    return g_steal_pointer(&links);
}

bool network_watch(Network *network, Watch watch, GError **error)
{
    if (!network->watches[watch].links)
        network->watches[watch].links = watch_attach(network, watch, error);
    if (!network->watches[watch].links)
        return false;
    network->watches[watch].users++;
    return true;
}

void network_unwatch(Network *network, Watch watch)
{
    if (--network->watches[watch].users == 0)
        g_ptr_array_unref(g_steal_pointer(&network->watches[watch].links));
}
