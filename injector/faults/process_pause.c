/* process.pause: SIGSTOP to each victim, and SIGCONT when the fault rests or ends. */
#include "common/protocol.h"
#include "injector/faults/faults.h"
#include "injector/processes/signals.h"
#include "injector/processes/sleeper.h"
#include "injector/processes/tripwire.h"

/* Longer than the warden's patience, so that it burns down only if the warden is stuck too. */
#define FUSE_LENGTH (2 * LEASE_LENGTH)

typedef struct {
    VictimCount count;
} Settings;

typedef struct {
    Process process;
    Sleeper *sleeper;
    bool held, counted;
    bool lost; /* it could not be held, and waits to be dismissed */
} Victim;

typedef struct {
    bool follows;
    Fuse fuse;

    GMutex lock; /* over the rest; never held across a call that may block */
    GHashTable
        *victims; /* Victim, by its id. Only the worker adds and removes, so it reads freely */
    bool striking;
    uint64_t matched, affected;
    GArray *paused; /* Process: the first few */
    unsigned gone, foreign, excess;
    GError *failure;
} Pause;

static const Param params[] = {
    {"count", &param_victim_count, offsetof(Settings, count),
     .help = "how many processes: a number, a share or 'all', which takes new ones too (default: "
             "1, but all of a unit or container)"},
    {0},
};

static VictimCount pause_wanted(const Fault *fault, const Selection *selection)
{
    VictimCount count = ((const Settings *)fault->spec->settings)->count;
    return signals_aim_at_service(fault, selection, count) ? (VictimCount){COUNT_ALL, 1} : count;
}

static GArray *pause_draw(const Fault *fault, const Selection *selection, uint64_t *candidates,
                          GError **error)
{
    g_autoptr(GArray) victims = victims_eligible(selection, false, error);
    if (!victims)
        return NULL;
    *candidates = victims->len;
    if (!victims_draw(victims, pause_wanted(fault, selection), fault->seed, error) ||
        !policies_admit_victims(fault->policies, victims->len, error))
        return NULL;
    return g_steal_pointer(&victims);
}

static bool pause_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    g_autoptr(GArray) victims = pause_draw(fault, selection, &(uint64_t){0}, error);
    return victims && signals_plan(fault, selection, victims, plan, error);
}

static void victim_let_go(Victim *victim)
{
    if (victim->held)
        sleeper_let_go(victim->sleeper);
    victim->held = false;
}

static void victim_hold(Victim *victim, Pause *state)
{
    SleeperOutcome outcome = sleeper_hold(victim->sleeper);
    if (outcome == SLEEPER_FAILED && !state->failure)
        error_set_errno(&state->failure, errno, "cannot pause PID %d", victim->process.pid);
    victim->held = outcome == SLEEPER_READY;
    victim->lost = !victim->held;
    state->foreign += outcome == SLEEPER_FOREIGN;
    state->gone += outcome == SLEEPER_GONE && !victim->counted;
    if (victim->held && !victim->counted && state->affected++ < VICTIMS_LISTED)
        g_array_append_val(state->paused, victim->process);
    victim->counted |= victim->held;
}

static void pause_set(Pause *state, bool striking)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    state->striking = striking;
    GHashTableIter each;
    g_hash_table_iter_init(&each, state->victims);
    for (Victim *victim; g_hash_table_iter_next(&each, NULL, (void **)&victim);) {
        if (!striking)
            victim_let_go(victim);
        else if (victim->held)
            sleeper_insist(victim->sleeper);
        else if (!victim->lost)
            victim_hold(victim, state);
    }
}

/* Makes the process a victim, and stops it at once if the fault is striking. */
static SleeperOutcome pause_enlist(Fault *fault, const Process *process, GError **error)
{
    Pause *state = fault->state;
    Sleeper *sleeper = NULL;
    SleeperOutcome outcome = sleeper_acquire(fault->injector, process, &sleeper, error);
    if (outcome != SLEEPER_READY)
        return outcome;
    Victim *victim = g_new(Victim, 1);
    *victim = (Victim){.process = *process, .sleeper = sleeper};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    g_hash_table_insert(state->victims, &victim->process.pid, victim);
    if (state->striking)
        victim_hold(victim, state);
    return outcome;
}

static bool pause_prepare(Fault *fault, const Selection *selection, GError **error)
{
    Pause *state = fault->state = g_new0(Pause, 1);
    g_mutex_init(&state->lock);
    state->victims = g_hash_table_new(g_int_hash, g_int_equal);
    state->paused = g_array_new(false, false, sizeof(Process));
    state->follows = pause_wanted(fault, selection).form == COUNT_ALL;

    g_autoptr(GArray) drawn = pause_draw(fault, selection, &state->matched, error);
    if (!drawn || !fuse_make(&state->fuse, error))
        return false;
    ARRAY_FOREACH (const Process, process, drawn) {
        SleeperOutcome outcome = pause_enlist(fault, process, error);
        if (outcome == SLEEPER_FAILED)
            return false;
        state->gone += outcome == SLEEPER_GONE;
        state->foreign += outcome == SLEEPER_FOREIGN;
    }
    return true;
}

static Instant pause_renew(Fault *fault, const FaultLevel *level)
{
    Pause *state = fault->state;
    fuse_set(&state->fuse, FUSE_LENGTH);
    pause_set(state, !level->idle);
    return NEVER;
}

static bool pause_check(Pause *state, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    if (state->failure)
        g_propagate_error(error, g_error_copy(state->failure));
    return !state->failure;
}

static bool pause_apply(Fault *fault, const FaultLevel *level, GError **error)
{
    pause_renew(fault, level);
    return pause_check(fault->state, error);
}

static void pause_stop(Fault *fault)
{
    Pause *state = fault->state;
    pause_set(state, false);
    fuse_set(&state->fuse, 0);
}

/* Between pulses a victim runs, and may become a program that is off limits. */
static bool victim_is_void(const Victim *victim, const Selection *selection)
{
    pid_t pid = victim->process.pid;
    guint at = 0;
    return victim->lost || sleeper_has_ended(victim->sleeper) ||
           pids_contain(selection->protected, pid) ||
           (g_array_binary_search(selection->processes, &pid, pid_compare, &at) &&
            g_array_index(selection->processes, Process, at).essential);
}

/* Gives up the victims that are void, or all of them if `selection` is NULL. */
static bool pause_dismiss(Pause *state, const Selection *selection, GError **error)
{
    g_autoptr(GPtrArray) dismissed = g_ptr_array_new_with_free_func(g_free);
    g_mutex_lock(&state->lock);
    GHashTableIter each;
    g_hash_table_iter_init(&each, state->victims);
    for (Victim *victim; g_hash_table_iter_next(&each, NULL, (void **)&victim);) {
        if (selection && !victim_is_void(victim, selection))
            continue;
        victim_let_go(victim);
        g_hash_table_iter_remove(&each);
        g_ptr_array_add(dismissed, victim);
    }
    g_mutex_unlock(&state->lock);

    bool all_run = true;
    PTR_ARRAY_FOREACH (const Victim, victim, dismissed)
        all_run &= sleeper_release(victim->sleeper, all_run ? error : NULL);
    return all_run;
}

static bool pause_enlist_newcomers(Fault *fault, const Selection *selection, GError **error)
{
    Pause *state = fault->state;
    unsigned excess = 0;
    ARRAY_FOREACH (const Process, process, selection->processes) {
        if (process->essential || g_hash_table_contains(state->victims, &process->pid))
            continue;
        if (!policies_admit_victims(fault->policies, g_hash_table_size(state->victims) + 1, NULL)) {
            excess++;
            continue;
        }
        SleeperOutcome outcome = pause_enlist(fault, process, error);
        if (outcome == SLEEPER_FAILED)
            return false;
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
        state->matched += outcome == SLEEPER_READY;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    state->excess = MAX(state->excess, excess);
    return true;
}

static bool pause_follow(Fault *fault, const Selection *selection, GError **error)
{
    Pause *state = fault->state;
    return pause_dismiss(state, selection, error) &&
           (!state->follows || pause_enlist_newcomers(fault, selection, error)) &&
           pause_check(state, error);
}

static void pause_count(Fault *fault, FaultCounters *counters)
{
    Pause *state = fault->state;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    counters->matched = state->matched;
    counters->affected = state->affected;
    json_object_set_new(counters->details, "victims", processes_to_json(state->paused));
    notes_add_processes(counters->notes, state->gone, "ended before the pause");
    notes_add_processes(counters->notes, state->foreign, "already stopped, and left that way");
    notes_add_processes(counters->notes, state->excess,
                        "left running, to keep within the policy's max_processes");
}

static bool pause_revert(Fault *fault, GError **error)
{
    Pause *state = fault->state;
    bool all_run = pause_dismiss(state, NULL, error);
    fuse_clear(&state->fuse);
    g_hash_table_unref(state->victims);
    g_array_unref(state->paused);
    g_clear_error(&state->failure);
    g_mutex_clear(&state->lock);
    g_free(state);
    return all_run;
}

static const FaultMethods methods = {
    .examine = signals_examine,
    .plan = pause_plan,
    .prepare = pause_prepare,
    .apply = pause_apply,
    .renew = pause_renew,
    .follow = pause_follow,
    .stop = pause_stop,
    .count = pause_count,
    .revert = pause_revert,
};

const FaultKind process_pause_kind = {
    .name = "process.pause",
    .summary = "Stops processes of the target, and lets them run again",
    .params = params,
    .settings_size = sizeof(Settings),
    .halts_target = true,
    .methods = &methods,
};
