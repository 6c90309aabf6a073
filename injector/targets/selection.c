#include "injector/targets/selection.h"

#include "injector/targets/callers.h"
#include "injector/targets/cgroups.h"
#include "injector/targets/matcher.h"

/* One entry of a policy's `protect`. */
typedef struct {
    const Target *target;
    Matcher *matcher;
    char *sentence;
} Guard;

struct Selector {
    const Target *target;
    Matcher *matcher;
    Callers *callers; /* only with `args` */
    GArray *guards;
};

static void guard_clear(void *data)
{
    Guard *guard = data;
    matcher_free(guard->matcher);
    g_free(guard->sentence);
}

Selector *selector_new(const Target *target, const GPtrArray *policies)
{
    Selector *selector = g_new(Selector, 1);
    *selector = (Selector){
        .target = target,
        .matcher = matcher_new(target),
        .callers = target->args ? callers_new() : NULL,
        .guards = g_array_new(false, false, sizeof(Guard)),
    };
    g_array_set_clear_func(selector->guards, guard_clear);
    PTR_ARRAY_FOREACH (const Policy, policy, policies) {
        ARRAY_FOREACH (const Target, protected, policy->protect) {
            g_autofree char *name = target_describe(protected);
            Guard guard = {protected, matcher_new(protected),
                           g_strdup_printf("%s protects %s", policy->origin, name)};
            g_array_append_val(selector->guards, guard);
        }
    }
    return selector;
}

void target_selector_free(Selector *selector)
{
    if (!selector)
        return;
    matcher_free(selector->matcher);
    callers_free(selector->callers);
    g_array_unref(selector->guards);
    g_free(selector);
}

void selection_free(Selection *selection)
{
    if (!selection)
        return;
    g_array_unref(selection->processes);
    g_array_unref(selection->protected);
    g_free(selection->protection);
    netns_unref(selection->netns);
    g_free(selection->empty);
    g_free(selection);
}

GPtrArray *selection_namespaces(const Selection *selection, GError **error)
{
    if (!selection->netns)
        return netns_of_processes(selection->processes, error);
    GPtrArray *namespaces = g_ptr_array_new_with_free_func((GDestroyNotify)netns_unref);
    g_ptr_array_add(namespaces, netns_ref(selection->netns));
    return namespaces;
}

/* Whether a guard stands over the target's namespace or cgroup, whoever is in it at the moment. */
static bool guard_covers_place(const Guard *guard, const Match *guarded, const Match *match,
                               bool by_process)
{
    if (guarded->missing || target_picks_processes(guard->target))
        return false;
    if (guarded->netns && (!match->netns || match->netns->cookie != guarded->netns->cookie))
        return false;
    if (!guarded->cgroup)
        return true;
    return match->cgroup && (cgroup_contains(guarded->cgroup, match->cgroup) ||
                             (!by_process && cgroup_contains(match->cgroup, guarded->cgroup)));
}

static bool process_is_unguarded(void *guarded, const Process *process)
{
    return !pids_contain(guarded, process->pid);
}

static bool guard_apply(const Guard *guard, const Match *match, Selection *selection,
                        GError **error)
{
    g_autoptr(Match) guarded = matcher_run(guard->matcher, selection->processes, error);
    if (!guarded) {
        g_prefix_error(error, "%s, but ", guard->sentence);
        return false;
    }
    processes_keep(selection->processes, process_is_unguarded, guarded->processes);
    g_array_append_vals(selection->protected, guarded->processes->data, guarded->processes->len);
    if (!selection->protection &&
        (guarded->processes->len ||
         guard_covers_place(guard, guarded, match, selection->by_process)))
        selection->protection = g_strdup(guard->sentence);
    return true;
}

static char *selection_explain_emptiness(const Selection *selection, const Target *target)
{
    if (selection->processes->len || (selection_is_namespace(selection) && !selection->protection))
        return NULL;
    g_autofree char *name = target_describe(target);
    if (selection->protection)
        return g_strdup_printf("the target (%s) is off limits: %s", name, selection->protection);
    return g_strdup_printf("the target (%s) matches no process", name);
}

/* One wrong id among several refuses them all, lest another be struck in its place. */
static char *match_explain_mistake(const Match *match)
{
    if (match->missing)
        return g_strdup(match->missing);
    if (match->unknown_pid)
        return g_strdup_printf("there is no process with PID %d (threads and kernel threads do "
                               "not count)",
                               match->unknown_pid);
    return NULL;
}

static bool selection_fill(Selection *selection, const Selector *selector, const Match *match,
                           GError **error)
{
    selection->netns = match->netns ? netns_ref(match->netns) : NULL;
    selection->cgroup_id = match->cgroup_id;
    selection->main_pid = match->main_pid;
    selection->uid = match->uid;
    g_array_append_vals(selection->processes, match->processes->data, match->processes->len);
    if (selector->callers && !callers_remove(selector->callers, selection->processes, error))
        return false;
    ARRAY_FOREACH (const Guard, guard, selector->guards)
        if (!guard_apply(guard, match, selection, error))
            return false;
    g_array_sort(selection->protected, pid_compare);
    selection->empty = selection_explain_emptiness(selection, selector->target);
    return true;
}

Selection *selector_resolve(Selector *selector, GError **error)
{
    g_autoptr(Match) match = matcher_run(selector->matcher, NULL, error);
    if (!match)
        return NULL;
    g_autoptr(Selection) selection = g_new(Selection, 1);
    *selection = (Selection){
        .processes = g_array_new(false, false, sizeof(Process)),
        .protected = g_array_new(false, false, sizeof(Process)),
        .by_process = target_picks_processes(selector->target),
        .by_cgroup = target_names_cgroup(selector->target),
        .empty = match_explain_mistake(match),
    };
    if (!selection->empty && !selection_fill(selection, selector, match, error))
        return NULL;
    return g_steal_pointer(&selection);
}
