#include "controller/local/programs.h"

#include "controller/local/enclosure.h"
#include "controller/local/held_child.h"
#include "controller/local/keeper_process.h"

struct Programs {
    Loop *loop;
    ProgramExit on_exit;
    void *context;
    GHashTable *held;      /* from a step's argv to its Child, until that is released */
    GPtrArray *enclosures; /* Enclosure */
    GPtrArray *keepers;    /* KeeperProcess */
    GHashTable *cgroups;   /* from a Step to its enclosure's */
    GHashTable *children;  /* from a task's number to its Child */
};

Programs *programs_new(Loop *loop, ProgramExit on_exit, void *context)
{
    Programs programs = {
        loop,
        on_exit,
        context,
        .held = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)child_free),
        .enclosures = g_ptr_array_new(),
        .keepers = g_ptr_array_new_with_free_func((GDestroyNotify)keeper_process_free),
        .cgroups = g_hash_table_new(NULL, NULL),
        .children = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)child_free),
    };
    return g_memdup2(&programs, sizeof programs);
}

static void programs_on_exit(void *context, Child *child, int status)
{
    Programs *programs = context;
    GHashTableIter children;
    g_hash_table_iter_init(&children, programs->children);
    void *task = NULL;
    for (void *candidate; g_hash_table_iter_next(&children, &task, &candidate);) {
        if (candidate == child) {
            programs->on_exit(programs->context, GPOINTER_TO_UINT(task), status);
            return;
        }
    }
}

bool programs_start(Programs *programs, const Launch *launch, GError **error)
{
    Child *child =
        launch->held ? g_hash_table_lookup(programs->held, launch->argv)
                     : child_start(programs->loop, launch->argv, programs_on_exit, programs, error);
    if (!child || (launch->held && !child_release(child, error)))
        return false;
    g_hash_table_steal(programs->held, launch->argv);
    g_hash_table_insert(programs->children, GUINT_TO_POINTER(launch->task), child);
    return true;
}

void programs_stop(Programs *programs, unsigned task)
{
    child_stop(g_hash_table_lookup(programs->children, GUINT_TO_POINTER(task)));
}

static bool programs_hold_one(Programs *programs, const Step *step, const char *id, GError **error)
{
    g_autoptr(GBytes) filter = NULL;
    if (step->targets_command && !fault_spec_filter(step->fault, &filter, error))
        return false;
    Child *child = child_hold(programs->loop, step->argv, step->owns_command, filter,
                              programs_on_exit, programs, error);
    if (!child)
        return false;
    g_hash_table_insert(programs->held, step->argv, child);
    if (!step->targets_command)
        return true;
    g_autofree char *name = step->owns_command
                                ? g_strdup_printf("%s-%u", id, programs->enclosures->len + 1)
                                : g_strdup(id);
    Enclosure *enclosure = enclosure_new(name, child_pid(child), error);
    if (!enclosure)
        return false;
    g_ptr_array_add(programs->enclosures, enclosure);
    g_hash_table_insert(programs->cgroups, (void *)step, (void *)enclosure_cgroup(enclosure));
    if (!filter)
        return true;
    KeeperProcess *keeper = keeper_process_start(child, enclosure_cgroup(enclosure), error);
    if (keeper)
        g_ptr_array_add(programs->keepers, keeper);
    return keeper != NULL;
}

bool programs_hold(Programs *programs, const GPtrArray *steps, const char *id, GError **error)
{
    PTR_ARRAY_FOREACH (const Step, step, steps)
        if ((step->fault && step->argv && !programs_hold_one(programs, step, id, error)) ||
            !programs_hold(programs, step->children, id, error))
            return false;
    return true;
}

GHashTable *programs_cgroups(const Programs *programs)
{
    return programs->cgroups;
}

void programs_free(Programs *programs, Result *result)
{
    g_hash_table_unref(programs->held);
    g_hash_table_unref(programs->children);
    g_ptr_array_unref(programs->keepers);
    PTR_ARRAY_FOREACH (Enclosure, enclosure, programs->enclosures) {
        g_autoptr(GError) error = NULL;
        if (!enclosure_remove(enclosure, &error))
            result_add_left(result, error->message);
    }
    g_ptr_array_unref(programs->enclosures);
    g_hash_table_unref(programs->cgroups);
    g_free(programs);
}
