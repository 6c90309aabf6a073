#include "injector/targets/callers.h"

#include "injector/targets/census.h"

/* Ids that are reused during the climb could make a loop of parents. */
#define MOST_ANCESTORS 256

struct Callers {
    Census *census;
    GHashTable *lines;
};

static bool pid_is_squall(G_GNUC_UNUSED void *context, pid_t pid)
{
    return pid_is_named(pid, "squall");
}

static const CensusRules squall_rules = {pid_is_squall, SECOND, 128};

Callers *callers_new(void)
{
    Callers *callers = g_new(Callers, 1);
    callers->census = process_census_new(&squall_rules, NULL);
    callers->lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return callers;
}

void callers_free(Callers *callers)
{
    if (!callers)
        return;
    process_census_free(callers->census);
    g_hash_table_unref(callers->lines);
    g_free(callers);
}

static void callers_add_ancestry(Callers *callers, Process process)
{
    for (int left = MOST_ANCESTORS; left; left--) {
        char *line = pid_command_line(process.pid);
        if (line)
            g_hash_table_add(callers->lines, line);
        if (!process_read(process.parent, &process))
            return;
    }
}

static bool process_is_no_caller(void *context, const Process *process)
{
    const Callers *callers = context;
    g_autofree char *line = pid_command_line(process->pid);
    return line && !g_hash_table_contains(callers->lines, line);
}

bool callers_remove(Callers *callers, GArray *processes, GError **error)
{
    if (!processes->len)
        return true;
    g_autoptr(GArray) squalls = census_take(callers->census, NULL, error);
    if (!squalls)
        return false;
    ARRAY_FOREACH (Process, squall, squalls)
        callers_add_ancestry(callers, *squall);
    processes_keep(processes, process_is_no_caller, callers);
    return true;
}
