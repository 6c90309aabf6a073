#include "injector/targets/hostnames.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "injector/targets/files.h"

#define ASKING_INTERVAL SECOND

/* Where some of the target's processes look names up. */
typedef struct {
    Netns *netns;
    int root;
    char *overrides; /* a folder whose files stand in for those of /etc, or NULL */
} Viewpoint;

typedef struct {
    unsigned name; /* its index */
    struct in6_addr address;
} Answer;

/* Every name, asked once from every viewpoint. Its thread shares it by reference, so that nobody
 * has to wait for that thread. */
typedef struct {
    GStrv names;
    GArray *viewpoints;
    GArray *answers;
    GPtrArray *failures; /* for each name: why it was not found somewhere, or NULL */
    atomic_bool finished, abandoned;
} Round;

struct Hostnames {
    const char **names;
    GHashTable *returned; /* a set of GBytes, each an Answer */
    Round *round;         /* NULL between rounds */
    Instant due;
};

static void viewpoint_clear(void *data)
{
    Viewpoint *viewpoint = data;
    netns_unref(viewpoint->netns);
    fd_clear(&viewpoint->root);
    g_free(viewpoint->overrides);
}

/* Processes that share both namespaces and a root folder share a viewpoint. */
static void viewpoints_add_process(GArray *viewpoints, const Process *process, GHashTable *seen)
{
    g_autofree char *root_path = g_strdup_printf("/proc/%d/root", process->pid);
    g_autofree char *mounts_path = g_strdup_printf("/proc/%d/ns/mnt", process->pid);
    struct stat root, mounts;
    if (stat(root_path, &root) < 0 || stat(mounts_path, &mounts) < 0)
        return;
    ino_t identity[] = {process->netns, mounts.st_ino, root.st_dev, root.st_ino};
    if (!g_hash_table_add(seen, g_bytes_new(identity, sizeof identity)))
        return;
    Viewpoint viewpoint = {netns_of_process(process->pid, NULL),
                           open(root_path, O_PATH | O_CLOEXEC), NULL};
    if (viewpoint.netns && viewpoint.root >= 0)
        g_array_append_val(viewpoints, viewpoint);
    else
        viewpoint_clear(&viewpoint);
}

/* The folder from which `ip netns exec` would take the namespace's own files, if there is one. */
static char *netns_find_overrides(const Netns *netns)
{
    if (!g_str_has_prefix(netns->path, NETNS_DIRECTORY "/") &&
        !g_str_has_prefix(netns->path, "/var" NETNS_DIRECTORY "/"))
        return NULL;
    g_autofree char *folder = g_strconcat("/etc/netns", strrchr(netns->path, '/'), NULL);
    return g_file_test(folder, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&folder) : NULL;
}

static GArray *viewpoints_of(const Selection *selection)
{
    GArray *viewpoints = g_array_new(false, false, sizeof(Viewpoint));
    g_array_set_clear_func(viewpoints, viewpoint_clear);
    Netns *netns = selection->netns;
    g_autofree char *overrides = netns ? netns_find_overrides(netns) : NULL;
    if (!selection_is_namespace(selection) || (!overrides && netns->inode != pid_netns(getpid()))) {
        g_autoptr(GHashTable) seen = bytes_table_new(NULL);
        ARRAY_FOREACH (const Process, process, selection->processes)
            viewpoints_add_process(viewpoints, process, seen);
    }
    if (netns && !viewpoints->len) {
        Viewpoint viewpoint = {netns_ref(netns), open("/", O_PATH | O_CLOEXEC),
                               g_steal_pointer(&overrides)};
        g_array_append_val(viewpoints, viewpoint);
    }
    return viewpoints;
}

/* A file that is not there counts as empty. */
static char *viewpoint_read(const Viewpoint *viewpoint, const char *name, GError **error)
{
    const char *folders[] = {viewpoint->overrides, "/etc"};
    for (size_t i = viewpoint->overrides ? 0 : 1; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_build_filename(folders[i], name, NULL);
        char *text = foreign_file_read(viewpoint->root, path);
        if (text)
            return text;
        if (errno != ENOENT && errno != ENOTDIR && errno != EINVAL) {
            error_set_errno(error, errno, "cannot read the target's %s", path);
            return NULL;
        }
    }
    return g_strdup("");
}

void hostnames_visit_hosts(const Selection *selection, HostVisitor visit, void *context)
{
    g_autoptr(GArray) viewpoints = viewpoints_of(selection);
    ARRAY_FOREACH (const Viewpoint, viewpoint, viewpoints) {
        g_autofree char *hosts = viewpoint_read(viewpoint, "hosts", NULL);
        hosts_visit(hosts ? hosts : "", visit, context);
    }
}

static void round_note_failure(Round *round, unsigned name, const GError *error)
{
    if (!round->failures->pdata[name])
        round->failures->pdata[name] = g_strdup(error->message);
}

typedef struct {
    Round *round;
    const Viewpoint *viewpoint;
} Errand;

static bool errand_run(void *context, GError **error)
{
    const Errand *errand = context;
    Round *round = errand->round;
    g_autofree char *hosts = viewpoint_read(errand->viewpoint, "hosts", error);
    g_autofree char *conf = hosts ? viewpoint_read(errand->viewpoint, "resolv.conf", error) : NULL;
    if (!conf)
        return false;
    g_autoptr(Resolver) resolver = resolver_new(hosts, conf);
    for (unsigned i = 0; round->names[i] && !round->abandoned; i++) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(GArray) addresses = resolver_look_up(resolver, round->names[i], &failure);
        if (!addresses)
            round_note_failure(round, i, failure);
        ARRAY_FOREACH (struct in6_addr, address, addresses)
            g_array_append_vals(round->answers, (&(Answer){i, *address}), 1);
    }
    return true;
}

static void round_run(Round *round)
{
    ARRAY_FOREACH (const Viewpoint, viewpoint, round->viewpoints) {
        g_autoptr(GError) error = NULL;
        if (!netns_enter(viewpoint->netns, errand_run, &(Errand){round, viewpoint}, &error))
            for (unsigned i = 0; round->names[i]; i++)
                round_note_failure(round, i, error);
    }
    /* Holding on would keep a deleted namespace alive. */
    g_array_set_size(round->viewpoints, 0);
    round->finished = true;
}

static Round *round_new(const char *const *names, const Selection *selection)
{
    Round *round = g_atomic_rc_box_new0(Round);
    round->names = g_strdupv((char **)names);
    round->viewpoints = viewpoints_of(selection);
    round->answers = g_array_new(false, false, sizeof(Answer));
    round->failures = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(round->failures, (int)g_strv_length(round->names));
    return round;
}

static void round_clear(void *data)
{
    Round *round = data;
    g_strfreev(round->names);
    g_array_unref(round->viewpoints);
    g_array_unref(round->answers);
    g_ptr_array_unref(round->failures);
}

static void round_unref(Round *round)
{
    g_atomic_rc_box_release_full(round, round_clear);
}

static void *round_thread(void *round)
{
    round_run(round);
    round_unref(round);
    return NULL;
}

/* If there is no thread to be had, the round is over with no answers, and the next tries again. */
static Round *round_start(const char *const *names, const Selection *selection)
{
    Round *round = round_new(names, selection);
    GThread *thread =
        g_thread_try_new("squall", round_thread, g_atomic_rc_box_acquire(round), NULL);
    if (thread) {
        g_thread_unref(thread);
    } else {
        round->finished = true;
        round_unref(round);
    }
    return round;
}

static bool round_check_name(const Round *round, unsigned name, GError **error)
{
    ARRAY_FOREACH (const Answer, answer, round->answers)
        if (answer->name == name)
            return true;
    const char *failure = round->failures->pdata[name];
    if (failure)
        return raise_error(error, ERROR_REFUSED, "%s", failure);
    return raise_error(error, ERROR_REFUSED, "cannot resolve %s: the target is out of reach",
                       round->names[name]);
}

Hostnames *hostnames_new(const char *const *names, const Selection *selection, GError **error)
{
    g_autoptr(Hostnames) hostnames = g_new(Hostnames, 1);
    *hostnames = (Hostnames){g_memdup2(names, (g_strv_length((char **)names) + 1) * sizeof *names),
                             bytes_table_new(NULL), round_new(names, selection), 0};
    round_run(hostnames->round);
    for (unsigned i = 0; names[i]; i++)
        if (!round_check_name(hostnames->round, i, error))
            return NULL;
    hostnames->due = clock_now() + ASKING_INTERVAL;
    return g_steal_pointer(&hostnames);
}

GArray *hostnames_poll(Hostnames *hostnames, const Selection *selection)
{
    GArray *news = g_array_new(false, false, sizeof(HostAddress));
    if (hostnames->round && hostnames->round->finished) {
        ARRAY_FOREACH (const Answer, answer, hostnames->round->answers) {
            HostAddress found = {hostnames->names[answer->name], answer->address};
            if (g_hash_table_add(hostnames->returned, g_bytes_new(answer, sizeof *answer)))
                g_array_append_val(news, found);
        }
        g_clear_pointer(&hostnames->round, round_unref);
    }
    if (!hostnames->round && hostnames->names[0] && !selection->empty &&
        clock_now() >= hostnames->due) {
        hostnames->round = round_start(hostnames->names, selection);
        hostnames->due = clock_now() + ASKING_INTERVAL;
    }
    return news;
}

void hostnames_free(Hostnames *hostnames)
{
    if (!hostnames)
        return;
    if (hostnames->round) {
        hostnames->round->abandoned = true;
        round_unref(hostnames->round);
    }
    g_hash_table_unref(hostnames->returned);
    g_free(hostnames->names);
    g_free(hostnames);
}
