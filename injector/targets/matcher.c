#include "injector/targets/matcher.h"

#include <pwd.h>

#include "common/cgroup.h"
#include "injector/targets/census.h"
#include "injector/targets/cgroups.h"
#include "injector/targets/container.h"
#include "injector/targets/listeners.h"
#include "injector/targets/unit.h"

struct Matcher {
    const Target *target;
    Census *census;
    Listeners *listeners;
    ContainerFinder *containers;
    char *cgroup_root;

    GArray *pinned; /* Process: what `pid` meant when it was first looked for */
    pid_t unknown_pid;
    bool user_known;
    uid_t uid;
    ino_t netns;
    uint64_t netns_cookie;
    Process main; /* of the unit, as last seen */
};

bool target_names_cgroup(const Target *target)
{
    return target->cgroup || target->unit || target->container;
}

static bool target_describes_processes(const Target *target)
{
    return target->pids || target->process || target->args || target->user;
}

bool target_picks_processes(const Target *target)
{
    return target_describes_processes(target) || target->listens;
}

/* The keys that can be told from one process, cheapest first. */
static bool pid_matches(void *context, pid_t pid)
{
    const Matcher *matcher = context;
    const Target *target = matcher->target;
    if ((target->user && !pid_runs_as(pid, matcher->uid)) ||
        (matcher->netns && pid_netns(pid) != matcher->netns) ||
        (target->process && !pid_is_named(pid, target->process)))
        return false;
    g_autofree char *line = target->args ? pid_command_line(pid) : NULL;
    return !target->args || (line && g_regex_match(target->args, line, 0, NULL));
}

static const CensusRules match_rules = {pid_matches, SECOND, 128};

Matcher *matcher_new(const Target *target)
{
    Matcher *matcher = g_new0(Matcher, 1);
    matcher->target = target;
    matcher->census = process_census_new(&match_rules, matcher);
    if (target->listens)
        matcher->listeners = listeners_new((uint16_t)target->listens);
    return matcher;
}

void matcher_free(Matcher *matcher)
{
    if (!matcher)
        return;
    process_census_free(matcher->census);
    listeners_free(matcher->listeners);
    container_finder_free(matcher->containers);
    g_free(matcher->cgroup_root);
    g_clear_pointer(&matcher->pinned, g_array_unref);
    g_free(matcher);
}

void match_free(Match *match)
{
    if (!match)
        return;
    g_clear_pointer(&match->processes, g_array_unref);
    netns_unref(match->netns);
    g_free(match->cgroup);
    g_free(match->missing);
    g_free(match);
}

/* Keeps the first reason. */
static G_GNUC_PRINTF(2, 3) void match_miss(Match *match, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!match->missing)
        match->missing = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static bool user_find(const char *name, uid_t *uid)
{
    guint64 number;
    if (g_ascii_string_to_unsigned(name, 10, 0, G_MAXUINT32 - 1, &number, NULL)) {
        *uid = (uid_t)number;
        return true;
    }
    struct passwd entry, *found = NULL;
    char strings[16384];
    if (getpwnam_r(name, &entry, strings, sizeof strings, &found) != 0 || !found)
        return false;
    *uid = entry.pw_uid;
    return true;
}

static void matcher_locate_user(Matcher *matcher, Match *match)
{
    const char *user = matcher->target->user;
    if (user && !matcher->user_known)
        matcher->user_known = user_find(user, &matcher->uid);
    if (user && !matcher->user_known)
        match_miss(match, "there is no user %s", user);
    match->uid = matcher->uid;
}

/* The namespace is not kept from one run to the next, which would keep a deleted one alive. */
static bool matcher_locate_netns(Matcher *matcher, Match *match, GError **error)
{
    const Target *target = matcher->target;
    if (!target->netns && !target->everything)
        return true;
    g_autoptr(GError) failure = NULL;
    match->netns =
        target->netns ? netns_open(target->netns, &failure) : netns_of_process(0, &failure);
    if (!match->netns) {
        match_miss(match, "%s", failure->message);
        return error_code(failure) == ERROR_REFUSED ||
               raise_error(error, ERROR_FAILED, "%s", failure->message);
    }
    if (match->netns->cookie != matcher->netns_cookie)
        census_forget(matcher->census);
    matcher->netns = match->netns->inode;
    matcher->netns_cookie = match->netns->cookie;
    return true;
}

/* Narrows the match to the cgroup that one key names. `path` is NULL if it names none. */
static void match_enter_cgroup(Match *match, const char *key, const char *name, const char *path)
{
    uint64_t id = path ? cgroup_id(path) : 0;
    if (!id) {
        match_miss(match, "%s %s %s", key, name,
                   g_str_equal(key, "cgroup") ? "does not exist" : "is not running");
    } else if (!match->cgroup || cgroup_contains(match->cgroup, path)) {
        g_free(match->cgroup);
        match->cgroup = g_strdup(path);
        match->cgroup_id = id;
    } else if (!cgroup_contains(path, match->cgroup)) {
        match_miss(match, "%s %s lies outside %s", key, name, match->cgroup);
    }
}

static bool matcher_locate_unit(Matcher *matcher, Match *match, GError **error)
{
    g_autofree char *path = unit_find(matcher->cgroup_root, matcher->target->unit);
    match_enter_cgroup(match, "unit", matcher->target->unit, path);
    if (!path)
        return true;
    g_autoptr(GArray) members = cgroup_members(path, error);
    if (!members)
        return false;
    /* The main process changes hands as a unit starts, but finding it among many is slow. */
    bool settled = members->len > match_rules.few && pids_contain(members, matcher->main.pid) &&
                   process_is_running(&matcher->main);
    if (settled || process_read(unit_main_pid(path, members), &matcher->main))
        match->main_pid = matcher->main.pid;
    return true;
}

static bool matcher_locate_container(Matcher *matcher, Match *match, GError **error)
{
    const char *name = matcher->target->container;
    if (!matcher->containers)
        matcher->containers = container_finder_new(name, matcher->cgroup_root, "/");
    const Container *container = NULL;
    if (!container_find(matcher->containers, &container, error))
        return false;
    match_enter_cgroup(match, "container", name, container ? container->cgroup : NULL);
    if (container)
        match->main_pid = container->init.pid;
    return true;
}

static bool matcher_locate_cgroup(Matcher *matcher, Match *match, GError **error)
{
    const Target *target = matcher->target;
    if (!target_names_cgroup(target))
        return true;
    if (!matcher->cgroup_root)
        matcher->cgroup_root = cgroup_root(error);
    if (!matcher->cgroup_root)
        return false;
    if (target->cgroup) {
        g_autofree char *path = cgroup_path(matcher->cgroup_root, target->cgroup);
        if (cgroup_id(path) == cgroup_id(matcher->cgroup_root))
            return raise_error(error, ERROR_REFUSED,
                               "%s is the root cgroup: the whole host is 'target: everything'",
                               path);
        match_enter_cgroup(match, "cgroup", target->cgroup, path);
    }
    return (!target->unit || matcher_locate_unit(matcher, match, error)) &&
           (!target->container || matcher_locate_container(matcher, match, error));
}

static void matcher_pin(Matcher *matcher)
{
    if (!matcher->target->pids || matcher->pinned)
        return;
    matcher->pinned = g_array_new(false, false, sizeof(Process));
    g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
    Process process;
    ARRAY_FOREACH (int64_t, pid, matcher->target->pids) {
        if (!process_read((pid_t)*pid, &process))
            matcher->unknown_pid = (pid_t)*pid;
        else if (g_hash_table_add(seen, pid))
            g_array_append_val(matcher->pinned, process);
    }
    g_array_sort(matcher->pinned, pid_compare);
}

static bool process_is_pinned(void *pinned, const Process *process)
{
    unsigned at;
    return g_array_binary_search(pinned, process, pid_compare, &at) &&
           g_array_index((GArray *)pinned, Process, at).start_time == process->start_time;
}

static bool process_is_among(void *sorted, const Process *process)
{
    return pids_contain(sorted, process->pid);
}

/* Reads no more of /proc than the shortest list of candidates that it has. */
static GArray *matcher_gather(Matcher *matcher, const Match *match, GArray *among, GError **error)
{
    g_autoptr(GArray) members = match->cgroup ? cgroup_members(match->cgroup, error) : NULL;
    if (match->cgroup && !members)
        return NULL;
    GArray *lists[] = {matcher->pinned, members, among}, *shortest = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        if (lists[i] && (!shortest || lists[i]->len < shortest->len))
            shortest = lists[i];

    GArray *processes = census_take(matcher->census, shortest, error);
    if (!processes)
        return NULL;
    if (matcher->pinned)
        processes_keep(processes, process_is_pinned, matcher->pinned);
    if (members)
        processes_keep(processes, process_is_among, members);
    if (among)
        processes_keep(processes, process_is_among, among);
    return processes;
}

static GArray *matcher_select(Matcher *matcher, const Match *match, GArray *among, GError **error)
{
    if (!matcher->listeners)
        return matcher_gather(matcher, match, among, error);
    if (!match->netns && !match->cgroup && !target_describes_processes(matcher->target))
        return listeners_find(matcher->listeners, among, NULL, error);
    g_autoptr(GArray) candidates = matcher_gather(matcher, match, among, error);
    return candidates ? listeners_find(matcher->listeners, candidates, candidates, error) : NULL;
}

Match *matcher_run(Matcher *matcher, GArray *among, GError **error)
{
    g_autoptr(Match) match = g_new0(Match, 1);
    matcher_pin(matcher);
    matcher_locate_user(matcher, match);
    if (!matcher_locate_netns(matcher, match, error) ||
        !matcher_locate_cgroup(matcher, match, error))
        return NULL;
    if (match->missing) {
        Match *nothing = g_new0(Match, 1);
        nothing->processes = g_array_new(false, false, sizeof(Process));
        nothing->missing = g_steal_pointer(&match->missing);
        return nothing;
    }
    match->unknown_pid = matcher->unknown_pid;
    match->processes = matcher_select(matcher, match, among, error);
    return match->processes ? g_steal_pointer(&match) : NULL;
}
