/* Gives a Rota the real clocks, record, launcher and history. While a turn is under way, the rota
 * belongs to the worker. */
#include "controller/schedule/scheduler.h"

#include "common/protocol.h"
#include "common/worker.h"
#include "controller/history/history.h"
#include "controller/schedule/agenda.h"

struct Scheduler {
    Loop *loop;
    Shelf *shelf;
    Launcher *launcher;
    const Reach *reach;
    Worker *worker;
    Event *ticking;
    Rota *rota;
    Turn *turn;      /* under way, or NULL */
    json_t *names;   /* of the runs that it has started, by id */
    json_t *endings; /* {name, run, verdict}, of which the rota has yet to hear */
    bool stopped;

    /* As last seen. */
    Policy *policy;
    json_t *record;
    GError *policy_error, *record_error, *history_error;
    bool leads;

    /* The worker's. Only the fleet's store is used, which needs no loop to run. */
    Loop *idle_loop;
    Fleet *fleet;
};

typedef struct {
    Scheduler *scheduler;
    char *name, *path, *reason;
    int64_t due;
} Miss;

typedef struct {
    Scheduler *scheduler;
    char *name;
    void (*done)(void *context, const GError *error);
    void *context;
} Resume;

static void error_keep(GError **kept, const GError *error)
{
    g_clear_error(kept);
    *kept = error ? g_error_copy(error) : NULL;
}

/* Opened late, so that a controller can start while the fleet's servers are down. */
static Store *scheduler_reach_store(Scheduler *scheduler, GError **error)
{
    if (!scheduler->fleet)
        scheduler->fleet = fleet_open(scheduler->idle_loop, scheduler->reach, error);
    return scheduler->fleet ? fleet_store(scheduler->fleet) : NULL;
}

static void miss_record(void *context, GError **error)
{
    const Miss *miss = context;
    g_autoptr(History) history = history_open(true, error);
    if (!history || !history_add_missed(history, miss->name, miss->path, (double)miss->due,
                                        miss->reason, error))
        g_prefix_error(error, "a missed run of '%s' was not recorded: ", miss->name);
}

static void on_miss_recorded(void *context, const GError *error)
{
    g_autofree Miss *miss = context;
    error_keep(&miss->scheduler->history_error, error);
    g_free(miss->name);
    g_free(miss->path);
    g_free(miss->reason);
}

/* It gives way to turns, so that a slow history does not make this controller seem dead. */
static void scheduler_miss(Scheduler *scheduler, const Slot *slot, const char *reason)
{
    Miss *miss = g_new(Miss, 1);
    *miss = (Miss){scheduler, g_strdup(slot->duty->name), g_strdup(slot->duty->path),
                   g_strdup(reason), slot->due};
    worker_submit_spare(scheduler->worker, miss_record, on_miss_recorded, miss);
}

static void on_run_ended(void *context, const char *id, const char *verdict)
{
    Scheduler *scheduler = context;
    json_array_append_new(scheduler->endings,
                          json_pack("{ss ss ss}", "name", message_text(scheduler->names, id), "run",
                                    id, "verdict", verdict));
    json_object_del(scheduler->names, id);
}

static bool scheduler_launch(Scheduler *scheduler, const Turn *turn, const char *name,
                             GError **error)
{
    if (scheduler->stopped)
        return raise_error(error, ERROR_REFUSED, "the controller was stopping");
    if (clock_now() - turn->instant > ROTA_SILENCE_TIME - ROTA_BEAT_TIME)
        return raise_error(error, ERROR_REFUSED, "the controller was held up for too long");
    RunOrder order = {shelf_find(scheduler->shelf, name, error), "schedule", "schedule",
                      .on_ended = on_run_ended, .context = scheduler};
    g_autofree char *id = order.item ? launcher_start(scheduler->launcher, &order, error) : NULL;
    if (id)
        json_object_set_new(scheduler->names, id, json_text(name));
    return id != NULL;
}

static void turn_take(void *context, GError **error)
{
    Scheduler *scheduler = context;
    Store *store = scheduler_reach_store(scheduler, error);
    if (store)
        rota_turn(scheduler->rota, store, scheduler->turn, error);
}

static void on_turn_taken(void *context, const GError *error)
{
    Scheduler *scheduler = context;
    g_autoptr(Turn) turn = g_steal_pointer(&scheduler->turn);
    error_keep(&scheduler->record_error, error);
    scheduler->leads = rota_leads(scheduler->rota);
    if (turn->record) {
        json_decref(scheduler->record);
        scheduler->record = g_steal_pointer(&turn->record);
    }
    ARRAY_FOREACH (const Slot, slot, turn->slots) {
        g_autoptr(GError) failure = NULL;
        if (slot->reason) {
            scheduler_miss(scheduler, slot, slot->reason);
        } else if (!scheduler_launch(scheduler, turn, slot->duty->name, &failure)) {
            rota_end(scheduler->rota, slot->duty->name, NULL, NULL);
            scheduler_miss(scheduler, slot, failure->message);
        }
    }
}

static Agenda scheduler_agenda(const Scheduler *scheduler, const GError *error)
{
    return (Agenda){scheduler->shelf, scheduler->policy, scheduler->record,
                    error ? error->message : NULL, g_get_real_time() / G_USEC_PER_SEC};
}

static void scheduler_brief_rota(Scheduler *scheduler)
{
    size_t index;
    const json_t *ending;
    json_array_foreach (scheduler->endings, index, ending)
        rota_end(scheduler->rota, message_text(ending, "name"), message_text(ending, "run"),
                 message_text(ending, "verdict"));
    json_array_clear(scheduler->endings);
    if (scheduler->stopped)
        rota_retire(scheduler->rota);
}

static void scheduler_begin_turn(Scheduler *scheduler)
{
    scheduler_brief_rota(scheduler);
    g_clear_pointer(&scheduler->policy, policy_free);
    g_clear_error(&scheduler->policy_error);
    scheduler->policy =
        policy_load(policy_path(scheduler->reach->policy), &scheduler->policy_error);
    const Agenda agenda = scheduler_agenda(scheduler, scheduler->policy_error);
    g_autoptr(Turn) turn = turn_new(agenda.now, clock_now());
    agenda_add_duties(&agenda, turn);
    if ((turn->duties->len == 0 || scheduler->stopped) && rota_is_absent(scheduler->rota))
        return;
    ARRAY_FOREACH (Duty, duty, turn->duties)
        duty->busy = launcher_is_running(scheduler->launcher, duty->name);
    scheduler->turn = g_steal_pointer(&turn);
    worker_submit(scheduler->worker, turn_take, on_turn_taken, scheduler);
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Scheduler *scheduler = context;
    shelf_refresh(scheduler->shelf);
    if (!scheduler->turn)
        scheduler_begin_turn(scheduler);
    Duration into_second = g_get_real_time() % G_USEC_PER_SEC * MICROSECOND;
    timer_set(scheduler->ticking, clock_now() + SECOND - into_second + MILLISECOND);
}

Scheduler *scheduler_new(Loop *loop, Shelf *shelf, Launcher *launcher, const Reach *reach,
                         GError **error)
{
    Worker *worker = worker_new(loop, error);
    if (!worker)
        return NULL;
    Scheduler *scheduler = g_new(Scheduler, 1);
    *scheduler = (Scheduler){
        .loop = loop,
        .shelf = shelf,
        .launcher = launcher,
        .reach = reach,
        .worker = worker,
        .ticking = evtimer_new(loop, on_tick, scheduler),
        .rota = rota_new(g_get_host_name()),
        .names = json_object(),
        .endings = json_array(),
        .idle_loop = loop_new(),
    };
    timer_set(scheduler->ticking, clock_now());
    return scheduler;
}

json_t *scheduler_describe(const Scheduler *scheduler)
{
    const Agenda agenda = scheduler_agenda(
        scheduler, scheduler->record_error ?: scheduler->policy_error ?: scheduler->history_error);
    json_t *description = agenda_describe(&agenda);
    json_object_set_new(description, "leader", json_boolean(scheduler->leads));
    return description;
}

static void resume_record(void *context, GError **error)
{
    const Resume *resume = context;
    Store *store = scheduler_reach_store(resume->scheduler, error);
    if (store)
        rota_resume(store, resume->name, g_get_real_time() / G_USEC_PER_SEC, error);
}

static void on_resumed(void *context, const GError *error)
{
    g_autofree Resume *resume = context;
    g_autofree char *name = resume->name;
    const json_t *schedules = json_object_get(resume->scheduler->record, "schedules");
    if (!error)
        json_object_del(json_object_get(schedules, name), "suspended");
    resume->done(resume->context, error);
}

void scheduler_resume(Scheduler *scheduler, const char *name,
                      void (*done)(void *context, const GError *error), void *context)
{
    Resume *resume = g_new(Resume, 1);
    *resume = (Resume){scheduler, g_strdup(name), done, context};
    worker_submit(scheduler->worker, resume_record, on_resumed, resume);
}

void scheduler_stop(Scheduler *scheduler)
{
    scheduler->stopped = true;
}

static void scheduler_drain(Scheduler *scheduler)
{
    while (!worker_is_idle(scheduler->worker))
        event_base_loop(scheduler->loop, EVLOOP_ONCE);
}

void scheduler_free(Scheduler *scheduler)
{
    if (!scheduler)
        return;
    scheduler_stop(scheduler);
    event_free(scheduler->ticking);
    scheduler_drain(scheduler);
    scheduler_begin_turn(scheduler);
    scheduler_drain(scheduler);
    worker_free(scheduler->worker);
    fleet_free(scheduler->fleet);
    event_base_free(scheduler->idle_loop);
    rota_free(scheduler->rota);
    json_decref(scheduler->names);
    json_decref(scheduler->endings);
    json_decref(scheduler->record);
    g_clear_pointer(&scheduler->policy, policy_free);
    g_clear_error(&scheduler->policy_error);
    g_clear_error(&scheduler->record_error);
    g_clear_error(&scheduler->history_error);
    g_free(scheduler);
}
