/* process.kill: one signal to each victim, through pidfds, once or in rounds. */
#include <signal.h>
#include <sys/pidfd.h>

#include "common/protocol.h"
#include "injector/faults/faults.h"
#include "injector/processes/absences.h"
#include "injector/processes/signals.h"

/* Later rounds are struck as the target is followed, so they cannot come closer than this. */
#define EVERY_MINIMUM (2 * FAULT_FOLLOW_INTERVAL)
#define ROUND_SEED_STRIDE UINT64_C(0xbf58476d1ce4e5b9)

typedef struct {
    int signal;
    VictimCount count;
    Duration every;
} Settings;

typedef struct {
    Process process;
    int pidfd;
} Victim;

/* One draw, ready to be signalled. */
typedef struct {
    unsigned candidates;
    GArray *victims;    /* Victim */
    Comeback *comeback; /* NULL if the fault has no `for` */
} Round;

typedef struct {
    Round *first;
    Comeback *awaited; /* the worker's, once the fault is applied */

    GMutex lock; /* over the rest; never held across a call that may block */
    Instant started, until;
    int64_t turn; /* of the last round that was due, counted from 0 */
    uint64_t rounds, empty_rounds, candidates, affected;
    char *why_empty;
    GArray *signalled; /* Process: the first few */
    unsigned escaped;
    Absences absences;
} Kill;

static const Param params[] = {
    {"signal", &param_signal, offsetof(Settings, signal), "the signal to send", .fallback = "KILL"},
    {"count", &param_victim_count, offsetof(Settings, count),
     .help = "how many processes: a number, a share or 'all' (default: 1, which of a unit or "
             "container is its main process)"},
    {"every", &param_duration, offsetof(Settings, every),
     "strike again at this interval, with new victims, until 'for' is over",
     .flags = PARAM_POSITIVE},
    {0},
};

static bool kill_validate(void *data, const Node *step, GError **error)
{
    const Settings *settings = data;
    int number = settings->signal;
    if (number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
        return node_fail(error, node_get(step, "signal"),
                         "SIG%s stops a process, and nothing would let it run again: use "
                         "process.pause",
                         sigabbrev_np(number));
    if (settings->every && !node_get(step, "for"))
        return node_fail(error, node_get(step, "every"),
                         "'every' needs 'for', which says how long the kills go on, such as 1m");
    if (settings->every && settings->every < EVERY_MINIMUM)
        return node_fail(error, node_get(step, "every"), "'every' must be at least %s",
                         duration_format(EVERY_MINIMUM).text);
    return true;
}

static GArray *kill_draw(const Fault *fault, const Selection *selection, int64_t turn,
                         unsigned *candidates, GError **error)
{
    const Settings *settings = fault->spec->settings;
    bool main_only = signals_aim_at_service(fault, selection, settings->count);
    g_autoptr(GArray) victims = victims_eligible(selection, main_only, error);
    if (!victims)
        return NULL;
    *candidates = victims->len;
    uint64_t seed = fault->seed + (uint64_t)turn * ROUND_SEED_STRIDE;
    if (!victims_draw(victims, settings->count, seed, error) ||
        !policies_admit_victims(fault->policies, victims->len, error))
        return NULL;
    if (fault->spec->target.container && selection->protected->len &&
        pids_contain(victims, selection->main_pid)) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "the end of its init would end the whole container, but %s",
                    selection->protection);
        return NULL;
    }
    return g_steal_pointer(&victims);
}

static bool kill_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    g_autoptr(GArray) victims = kill_draw(fault, selection, 0, &(unsigned){0}, error);
    return victims && signals_plan(fault, selection, victims, plan, error);
}

static void victim_clear(void *victim)
{
    fd_clear(&((Victim *)victim)->pidfd);
}

static void round_free(Round *round)
{
    g_array_unref(round->victims);
    comeback_free(round->comeback);
    g_free(round);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Round, round_free)

static Round *round_new(const Fault *fault, const Selection *selection, int64_t turn,
                        GError **error)
{
    g_autoptr(Round) round = g_new0(Round, 1);
    round->victims = g_array_new(false, false, sizeof(Victim));
    g_array_set_clear_func(round->victims, victim_clear);
    g_autoptr(GArray) drawn = kill_draw(fault, selection, turn, &round->candidates, error);
    if (!drawn)
        return NULL;
    ARRAY_FOREACH (Process, process, drawn) {
        Victim victim = {*process, process_open(process)};
        if (victim.pidfd < 0 && errno != ESRCH) {
            error_set_errno(error, errno, "cannot get hold of PID %d", process->pid);
            return NULL;
        }
        g_array_append_val(round->victims, victim);
    }
    if (fault->spec->duration)
        round->comeback = comeback_new(selection, drawn);
    return g_steal_pointer(&round);
}

/* One that has become another program was never chosen. */
static bool victim_has_escaped(const Victim *victim)
{
    return victim->pidfd < 0 || pidfd_ends_within(victim->pidfd, 0) ||
           !pid_is_named(victim->process.pid, victim->process.name);
}

static bool victim_signal(const Victim *victim, int signal, Kill *state, GError **error)
{
    if (victim->pidfd >= 0 && pidfd_send_signal(victim->pidfd, signal, NULL, 0) == 0) {
        if (state->affected++ < VICTIMS_LISTED)
            g_array_append_val(state->signalled, victim->process);
        return true;
    }
    if (victim->pidfd >= 0 && errno != ESRCH)
        return raise_errno(error, errno, "cannot signal PID %d", victim->process.pid);
    state->escaped++;
    return true;
}

/* Any round but the first is dropped if the fault has stopped or lapsed since the draw. */
static bool round_strike(Round *round, Fault *fault, bool first, GError **error)
{
    Kill *state = fault->state;
    const Settings *settings = fault->spec->settings;
    /* All are looked at first, since the end of one may take others with it. */
    ARRAY_FOREACH (Victim, victim, round->victims)
        if (victim_has_escaped(victim))
            victim_clear(victim);

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    Instant now = clock_now();
    if (!first && now >= state->until)
        return true;
    uint64_t before = state->affected;
    state->rounds++;
    state->candidates += round->candidates;
    ARRAY_FOREACH (const Victim, victim, round->victims)
        if (!victim_signal(victim, settings->signal, state, error))
            return false;
    if (round->comeback && state->affected > before) {
        absences_begin(&state->absences, now);
        comeback_free(state->awaited);
        state->awaited = g_steal_pointer(&round->comeback);
    }
    return true;
}

static bool kill_prepare(Fault *fault, const Selection *selection, GError **error)
{
    Kill *state = fault->state = g_new0(Kill, 1);
    g_mutex_init(&state->lock);
    state->signalled = g_array_new(false, false, sizeof(Process));
    state->first = round_new(fault, selection, 0, error);
    return state->first != NULL;
}

static void kill_allow_until(Kill *state, Instant until)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    state->until = until;
}

static bool kill_apply(Fault *fault, const FaultLevel *level, GError **error)
{
    Kill *state = fault->state;
    state->started = clock_now();
    kill_allow_until(state, level->until);
    return round_strike(state->first, fault, true, error);
}

static Instant kill_renew(Fault *fault, const FaultLevel *level)
{
    kill_allow_until(fault->state, level->until);
    return NEVER;
}

static void kill_stop(Fault *fault)
{
    kill_allow_until(fault->state, 0);
}

static void kill_watch(Kill *state, const Selection *selection)
{
    ComebackState found = comeback_check(state->awaited, selection);
    if (found == COMEBACK_BACK)
        g_clear_pointer(&state->awaited, comeback_free);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    absences_observe(&state->absences, found, clock_now());
}

static void kill_note_empty_round(Kill *state, const char *reason)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    if (clock_now() >= state->until)
        return;
    state->rounds++;
    state->empty_rounds++;
    g_free(state->why_empty);
    state->why_empty = g_strdup(reason);
}

static bool kill_follow(Fault *fault, const Selection *selection, GError **error)
{
    Kill *state = fault->state;
    Duration every = ((const Settings *)fault->spec->settings)->every;
    if (state->awaited)
        kill_watch(state, selection);
    /* Rounds that were missed are not made up for. */
    int64_t turn = every && state->started ? (clock_now() - state->started) / every : 0;
    if (turn == state->turn)
        return true;
    state->turn = turn;

    g_autoptr(GError) failure = NULL;
    g_autoptr(Round) round = round_new(fault, selection, turn, &failure);
    if (round)
        return round_strike(round, fault, false, error);
    if (error_code(failure) != ERROR_REFUSED) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    kill_note_empty_round(state, selection->empty ? selection->empty : failure->message);
    return true;
}

static void kill_count(Fault *fault, FaultCounters *counters)
{
    Kill *state = fault->state;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&state->lock);
    counters->matched = state->rounds ? state->candidates : state->first->candidates;
    counters->affected = state->affected;
    json_object_set_new(counters->details, "victims", processes_to_json(state->signalled));
    notes_add_processes(counters->notes, state->escaped, "ended or changed name before the signal");
    if (!fault_spec_is_instant(fault->spec)) {
        counters_detail(counters, "rounds", state->rounds);
        counters_detail(counters, "empty_rounds", state->empty_rounds);
    }
    if (state->empty_rounds)
        counters_note(counters,
                      "%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " rounds had no victim: %s",
                      state->empty_rounds, state->rounds, state->why_empty);
    absences_report(&state->absences, counters);
}

static bool kill_revert(Fault *fault, G_GNUC_UNUSED GError **error)
{
    Kill *state = fault->state;
    g_clear_pointer(&state->first, round_free);
    comeback_free(state->awaited);
    g_array_unref(state->signalled);
    g_free(state->why_empty);
    g_mutex_clear(&state->lock);
    g_free(state);
    return true;
}

static const FaultMethods methods = {
    .examine = signals_examine,
    .plan = kill_plan,
    .prepare = kill_prepare,
    .apply = kill_apply,
    .renew = kill_renew,
    .follow = kill_follow,
    .stop = kill_stop,
    .count = kill_count,
    .revert = kill_revert,
};

const FaultKind process_kill_kind = {
    .name = "process.kill",
    .summary = "Sends a signal to processes of the target",
    .params = params,
    .settings_size = sizeof(Settings),
    .instant = true,
    .validate = kill_validate,
    .methods = &methods,
};
