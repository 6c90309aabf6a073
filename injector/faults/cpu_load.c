/* cpu.load: keeps cores busy for a share of the time. */
#include "injector/faults/faults.h"
#include "injector/load/kind.h"

/* A level that is missed by more than this gets a note. */
#define TOLERANCE 0.03

static const Param params[] = {
    {"load", &param_share, LOAD_KEY(load), "the share of each core to use", .flags = PARAM_RAMP,
     .fallback = "100%", .maximum = 1},
    {"cores", &param_integer, LOAD_KEY(cores),
     "how many cores (default: all that the target may use)", .flags = PARAM_RAMP | PARAM_POSITIVE,
     .maximum = CPU_SETSIZE},
    {0},
};

static bool cpu_review(const Fault *fault, const Place *place, json_t *plan, GError **error)
{
    Ramp cores = ((const LoadSettings *)fault->spec->settings)->order.cores;
    int available = CPU_COUNT(&place->cores), asked = (int)MAX(cores.from, cores.to);
    if (asked > available)
        return raise_error(error, ERROR_REFUSED, "'cores' is %d, but the target may use only %d",
                           asked, available);
    plan_note(plan, "cores to load: %d of the target's %d", asked ?: available, available);
    load_note_controller(place, HIERARCHY_CPU, "cpu", plan);
    return true;
}

static void cpu_count(const Board *board, FaultCounters *counters)
{
    double active = (double)MAX(board->active, 1);
    double asked = (double)board->asked / active, reached = (double)board->done / active;
    counters->matched = (uint64_t)(board->asked / MILLISECOND);
    counters->affected = (uint64_t)(board->done / MILLISECOND);
    counters_detail(counters, "cores", board->threads);
    counters_detail(counters, "cpu_ms", counters->affected);
    counters_detail(counters, "load_percent", (uint64_t)(100 * reached + 0.5));
    if (reached < asked - TOLERANCE)
        counters_note(counters,
                      "reached %s of each core, not %s: a quota or other work had the rest",
                      units_format(UNIT_SHARE, reached).text, units_format(UNIT_SHARE, asked).text);
}

static const LoadKind load = {LOAD_METHODS, JOB_CPU, "a worker that spins, in the target's cgroups",
                              cpu_review, cpu_count};

const FaultKind cpu_load_kind = {
    .name = "cpu.load",
    .summary = "Keeps the target's cores busy",
    .params = params,
    .settings_size = sizeof(LoadSettings),
    .methods = &load.methods,
};
