#include "injector/targets/victims.h"

static bool count_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                        GError **error)
{
    VictimCount *count = value;
    const char *text = node->kind == NODE_SCALAR ? node->text : "";
    guint64 number;
    double share;
    if (g_str_equal(text, "all"))
        *count = (VictimCount){COUNT_ALL, 1};
    else if (g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT, &number, NULL))
        *count = (VictimCount){COUNT_NUMBER, (double)number};
    else if (units_parse(UNIT_SHARE, text, &share, NULL) && share > 0 && share <= 1)
        *count = (VictimCount){COUNT_SHARE, share};
    else
        return node_fail(error, node,
                         "expected a whole number from 1, a share such as 25%%, or 'all'");
    return true;
}

static char *count_format(G_GNUC_UNUSED const Param *param, const void *value)
{
    const VictimCount *count = value;
    switch (count->form) {
    case COUNT_NUMBER:
        return g_strdup_printf("%.0f", count->value);
    case COUNT_SHARE:
        return g_strdup(units_format(UNIT_SHARE, count->value).text);
    case COUNT_ALL:
        return g_strdup("all");
    default:
        return NULL;
    }
}

const ParamType param_victim_count = {"COUNT", sizeof(VictimCount), count_parse, count_format,
                                      NULL};

static bool victims_refuse(const Selection *selection, bool main_only, bool any, GError **error)
{
    static const char spared[] = "PID 1, SSH servers and Squall itself are never victims";
    pid_t main_pid = selection->main_pid;
    if (main_only && pids_contain(selection->protected, main_pid))
        return raise_error(error, ERROR_REFUSED, "the main process, PID %d, is off limits: %s",
                           main_pid, selection->protection);
    if (main_only && pids_contain(selection->processes, main_pid))
        return raise_error(error, ERROR_REFUSED, "the main process, PID %d, is off limits: %s",
                           main_pid, spared);
    if (main_only)
        return raise_error(error, ERROR_REFUSED,
                           "the target has no main process: give 'count', or narrow it");
    if (!any)
        return raise_error(error, ERROR_REFUSED, "the target holds no process");
    return raise_error(error, ERROR_REFUSED, "every process of the target is off limits: %s%s%s",
                       spared, selection->protected->len ? ", and " : "",
                       selection->protected->len ? selection->protection : "");
}

GArray *victims_eligible(const Selection *selection, bool main_only, GError **error)
{
    g_autoptr(GArray) eligible = g_array_new(false, false, sizeof(Process));
    bool any = selection->processes->len > 0;
    ARRAY_FOREACH (Process, process, selection->processes)
        if (!process->essential && (!main_only || process->pid == selection->main_pid))
            g_array_append_val(eligible, *process);
    if (eligible->len)
        return g_steal_pointer(&eligible);
    victims_refuse(selection, main_only, any, error);
    return NULL;
}

static unsigned count_of(VictimCount count, unsigned total)
{
    if (count.form == COUNT_ABSENT)
        return 1;
    /* In binary, 29% of 100 falls just short of 29. */
    return (unsigned)(count.form == COUNT_NUMBER ? count.value : count.value * total + 1e-9);
}

bool victims_draw(GArray *processes, VictimCount count, uint64_t seed, GError **error)
{
    unsigned total = processes->len, wanted = count_of(count, total);
    if (!wanted)
        return raise_error(error, ERROR_REFUSED,
                           "%s of %u rounds down to no process: give a larger share, or a number",
                           units_format(UNIT_SHARE, count.value).text, total);
    if (wanted > total)
        return raise_error(error, ERROR_REFUSED,
                           "'count' is %u, but only %u of the target's processes may be struck",
                           wanted, total);

    /* Each is kept with the chance that the places left have among the processes left. */
    guint32 halves[] = {(guint32)seed, (guint32)(seed >> 32)};
    g_autoptr(GRand) random = g_rand_new_with_seed_array(halves, G_N_ELEMENTS(halves));
    unsigned kept = 0;
    for (unsigned i = 0; i < total && kept < wanted; i++)
        if ((unsigned)g_rand_int_range(random, 0, (gint32)(total - i)) < wanted - kept)
            g_array_index(processes, Process, kept++) = g_array_index(processes, Process, i);
    g_array_set_size(processes, kept);
    return true;
}
