#include "controller/schedule/rota.h"

#include "common/members.h"
#include "common/protocol.h"
#include "controller/fleet/budget.h"

/* Clocks that differ by more than this are not both roughly right. */
#define LEAP_SECONDS DAY_SECONDS
#define FORGET_SECONDS (90 * DAY_SECONDS)
#define MAX_COUNTED 1000

struct Rota {
    char *id, *host;
    json_t *runs;    /* by name: null while it runs, and then why it is suspended, or false */
    json_t *watched; /* by controller: its {beat}, and the {silence} since that changed */
    Instant turned_at, beat_at;
    bool retired, present, leads;
};

/* One try at changing the record. Nothing of it lasts unless the change goes through. */
typedef struct {
    const Rota *rota;
    Turn *turn;
    json_t *controllers, *schedules; /* of the record */
    json_t *watched;
    bool beats, present, leads;
} Draft;

static void duty_clear(void *data)
{
    Duty *duty = data;
    g_free(duty->name);
    g_free(duty->path);
    g_free(duty->hindrance);
    timetable_unref(duty->timetable);
}

static void slot_clear(void *slot)
{
    g_free(((Slot *)slot)->reason);
}

Turn *turn_new(int64_t now, Instant instant)
{
    Turn *turn = g_new(Turn, 1);
    *turn = (Turn){now, instant, g_array_new(FALSE, FALSE, sizeof(Duty)),
                   g_array_new(FALSE, FALSE, sizeof(Slot)), NULL};
    g_array_set_clear_func(turn->duties, duty_clear);
    g_array_set_clear_func(turn->slots, slot_clear);
    return turn;
}

void turn_free(Turn *turn)
{
    g_array_unref(turn->slots);
    g_array_unref(turn->duties);
    json_decref(turn->record);
    g_free(turn);
}

Rota *rota_new(const char *host)
{
    Rota *rota = g_new(Rota, 1);
    *rota = (Rota){g_uuid_string_random(), g_strdup(host), json_object(), .watched = json_object()};
    return rota;
}

void rota_free(Rota *rota)
{
    g_free(rota->id);
    g_free(rota->host);
    json_decref(rota->runs);
    json_decref(rota->watched);
    g_free(rota);
}

static void integer_set(json_t *object, const char *key, int64_t value)
{
    json_object_set_new(object, key, json_integer(value));
}

static bool draft_leads(const Draft *draft, const json_t *schedule)
{
    return g_str_equal(message_text(schedule, "leader"), draft->rota->id);
}

/* Silence is measured on this controller's own clock, and only while it can see the record: a long
 * wait between two of its turns says nothing about the others. */
static void draft_watch_others(Draft *draft)
{
    Duration passed = MIN(draft->turn->instant - draft->rota->turned_at, ROTA_BEAT_TIME);
    const char *id;
    json_t *controller;
    void *spare;
    json_object_foreach_safe (draft->controllers, spare, id, controller) {
        const json_t *before = json_object_get(draft->rota->watched, id);
        json_int_t beat = message_integer(controller, "beat");
        bool silent = before && message_integer(before, "beat") == beat;
        json_int_t silence = silent ? message_integer(before, "silence") + passed : 0;
        if (silence >= ROTA_SILENCE_TIME)
            json_object_del(draft->controllers, id);
        else if (!g_str_equal(id, draft->rota->id))
            json_object_set_new(draft->watched, id,
                                json_pack("{sI sI}", "beat", beat, "silence", silence));
    }
}

static void draft_record_endings(Draft *draft)
{
    const char *name;
    json_t *ending;
    json_object_foreach (draft->rota->runs, name, ending) {
        json_t *schedule = member_ensure_object(draft->schedules, name);
        if (json_is_string(ending))
            json_object_set_new(schedule, "suspended", json_copy(ending));
        if (!json_is_null(ending) && draft_leads(draft, schedule))
            json_object_del(schedule, "running");
    }
}

static void draft_depose_dead(Draft *draft)
{
    const char *name;
    json_t *schedule;
    json_object_foreach (draft->schedules, name, schedule) {
        if (json_object_get(draft->controllers, message_text(schedule, "leader")))
            continue;
        if (json_object_get(schedule, "running"))
            json_object_set_new(schedule, "suspended",
                                json_string("its controller fell silent during a run"));
        json_object_del(schedule, "running");
        json_object_del(schedule, "leader");
    }
}

static void draft_miss(Draft *draft, json_t *schedule, Slot slot)
{
    g_autofree char *reason = slot.reason;
    g_autoptr(json_t) text = json_text(reason);
    bool again = json_equal(json_object_get(schedule, "missed_for"), text);
    int64_t count = again ? message_integer(schedule, "misses") + 1 : 1;
    json_object_set(schedule, "missed_for", text);
    integer_set(schedule, "misses", count);
    if (count > ROTA_MAX_MISSES)
        return;
    const char *tail = count == ROTA_MAX_MISSES ? " (no more like this are recorded)" : "";
    slot.reason = g_strconcat(reason, tail, NULL);
    g_array_append_val(draft->turn->slots, slot);
}

/* Reports as one all the slots that are too late to start, the first of which is `due`. */
static void draft_skip_late(Draft *draft, const Duty *duty, json_t *schedule, int64_t due)
{
    int64_t end = draft->turn->now - ROTA_GRACE_SECONDS - 1;
    unsigned more = 0;
    for (int64_t at = due;
         more < MAX_COUNTED && (at = timetable_next(duty->timetable, duty->name, at)) <= end;)
        more++;
    GString *reason = g_string_new("no controller was up and in reach of the record when it was "
                                   "due, or the clock jumped");
    if (more > 0)
        g_string_append_printf(reason, "; the same goes for the next %u%s", more,
                               more == MAX_COUNTED ? " or more" : "");
    draft_miss(draft, schedule, (Slot){duty, due, g_string_free(reason, FALSE)});
    if (end - due > LEAP_SECONDS) {
        integer_set(schedule, "leapt_from", message_integer(schedule, "last"));
        integer_set(schedule, "leapt_to", end);
    }
    integer_set(schedule, "last", end);
}

/* A clock that leapt far ahead and has come back must not hold the schedule until that day. None of
 * the slots that it leapt over were run. */
static void schedule_undo_leap(json_t *schedule, int64_t now)
{
    if (message_integer(schedule, "leapt_to") <= now + LEAP_SECONDS)
        return;
    integer_set(schedule, "last", MAX(now, message_integer(schedule, "leapt_from")));
    json_object_del(schedule, "leapt_from");
    json_object_del(schedule, "leapt_to");
}

static char *draft_find_hindrance(const Draft *draft, const Duty *duty, const json_t *schedule)
{
    if (json_object_get(schedule, "suspended"))
        return g_strconcat("it is suspended: ", message_text(schedule, "suspended"), NULL);
    if (budget_is_halted(draft->turn->record))
        return g_strdup("the fleet is halted");
    bool busy = duty->busy || json_object_get(schedule, "running");
    const char *id;
    const json_t *controller;
    json_object_foreach (draft->controllers, id, controller)
        busy |= json_object_get(json_object_get(controller, "busy"), duty->name) != NULL;
    return g_strdup(busy ? "an earlier run of it was still going on" : duty->hindrance);
}

static void draft_take_slot(Draft *draft, const Duty *duty, json_t *schedule)
{
    int64_t now = draft->turn->now;
    int64_t due = timetable_next(duty->timetable, duty->name, message_integer(schedule, "last"));
    if (due < now - ROTA_GRACE_SECONDS) {
        draft_skip_late(draft, duty, schedule, due);
        due = timetable_next(duty->timetable, duty->name, message_integer(schedule, "last"));
    }
    if (due > now)
        return;
    Slot slot = {duty, due, draft_find_hindrance(draft, duty, schedule)};
    integer_set(schedule, "last", due);
    if (slot.reason) {
        draft_miss(draft, schedule, slot);
        return;
    }
    integer_set(schedule, "running", due);
    json_object_del(schedule, "missed_for");
    json_object_del(schedule, "misses");
    g_array_append_val(draft->turn->slots, slot);
}

/* Only the leader's file counts, so two versions of it do not undo each other. */
static void draft_attend(Draft *draft, const Duty *duty)
{
    json_t *schedule = member_ensure_object(draft->schedules, duty->name);
    if (!json_object_get(schedule, "leader"))
        json_object_set_new(schedule, "leader", json_string(draft->rota->id));
    if (!draft_leads(draft, schedule))
        return;
    int64_t now = draft->turn->now, running = message_integer(schedule, "running");
    if (running && !json_object_get(draft->rota->runs, duty->name)) {
        json_object_del(schedule, "running");
        draft_miss(draft, schedule,
                   (Slot){duty, running, g_strdup("the record did not confirm the slot")});
    }
    schedule_undo_leap(schedule, now);
    const char *text = timetable_text(duty->timetable);
    if (!g_str_equal(message_text(schedule, "timetable"), text)) {
        json_object_set_new(schedule, "timetable", json_text(text));
        integer_set(schedule, "last", MAX(now, message_integer(schedule, "last")));
    }
    draft_take_slot(draft, duty, schedule);
}

/* A schedule whose file is gone keeps `last` and its suspension, in case the file comes back. */
static void draft_release(Draft *draft, const json_t *names)
{
    const char *name;
    json_t *schedule;
    void *spare;
    json_object_foreach_safe (draft->schedules, spare, name, schedule) {
        bool gone = !json_object_get(names, name);
        if (draft_leads(draft, schedule) && (gone || draft->rota->retired) &&
            !json_is_null(json_object_get(draft->rota->runs, name))) {
            json_object_del(schedule, "leader");
            json_object_del(schedule, "running");
            if (gone)
                json_object_del(schedule, "timetable");
        }
        draft->leads |= draft_leads(draft, schedule);
        if (gone && !json_object_get(schedule, "leader") &&
            !json_object_get(schedule, "suspended") &&
            message_integer(schedule, "last") < draft->turn->now - FORGET_SECONDS)
            json_object_del(draft->schedules, name);
    }
}

static bool draft_make(void *context, json_t *record, GError **error G_GNUC_UNUSED)
{
    Draft *draft = context;
    const Rota *rota = draft->rota;
    Turn *turn = draft->turn;
    g_array_set_size(turn->slots, 0);
    json_decref(turn->record);
    turn->record = json_incref(record);
    json_object_clear(draft->watched);
    draft->leads = false;
    draft->controllers = member_ensure_object(record, "controllers");
    draft->schedules = member_ensure_object(record, "schedules");

    json_t *self = member_ensure_object(draft->controllers, rota->id);
    json_object_set_new(self, "host", json_text(rota->host));
    integer_set(self, "beat", message_integer(self, "beat") + draft->beats);
    json_object_del(self, "busy");
    draft_watch_others(draft);
    draft_record_endings(draft);
    draft_depose_dead(draft);
    g_autoptr(json_t) names = json_object();
    ARRAY_FOREACH (const Duty, duty, turn->duties) {
        json_object_set_new(names, duty->name, json_true());
        if (duty->busy)
            json_object_set_new(member_ensure_object(self, "busy"), duty->name, json_true());
        if (!rota->retired)
            draft_attend(draft, duty);
    }
    draft_release(draft, names);
    draft->present =
        draft->leads || json_object_get(self, "busy") || (!rota->retired && turn->duties->len > 0);
    if (!draft->present)
        json_object_del(draft->controllers, rota->id);
    return true;
}

static void rota_adopt(Rota *rota, const Draft *draft)
{
    const char *name;
    json_t *ending;
    void *spare;
    json_object_foreach_safe (rota->runs, spare, name, ending)
        if (!json_is_null(ending))
            json_object_del(rota->runs, name);
    ARRAY_FOREACH (const Slot, slot, draft->turn->slots)
        if (!slot->reason)
            json_object_set_new(rota->runs, slot->duty->name, json_null());
    json_decref(rota->watched);
    rota->watched = json_incref(draft->watched);
    rota->turned_at = draft->turn->instant;
    rota->beat_at = draft->beats ? draft->turn->instant : rota->beat_at;
    rota->present = draft->present;
}

bool rota_turn(Rota *rota, Store *store, Turn *turn, GError **error)
{
    g_autoptr(json_t) watched = json_object();
    Draft draft = {rota, turn, .watched = watched,
                   .beats = turn->instant - rota->beat_at >= ROTA_BEAT_TIME};
    bool changed = store_change(store, draft_make, &draft, error);
    rota->leads = changed && draft.leads;
    if (changed) {
        rota_adopt(rota, &draft);
        return true;
    }
    json_object_clear(rota->watched);
    g_array_set_size(turn->slots, 0);
    g_clear_pointer(&turn->record, json_decref);
    return false;
}

void rota_end(Rota *rota, const char *name, const char *run, const char *verdict)
{
    bool grave = verdict && g_strv_contains(
                                (const char *[]){"aborted", "error", "interrupted", NULL}, verdict);
    json_object_set_new(rota->runs, name,
                        grave ? json_sprintf("run %s ended as '%s'", run, verdict) : json_false());
}

void rota_retire(Rota *rota)
{
    rota->retired = true;
}

bool rota_is_absent(const Rota *rota)
{
    return !rota->present && json_object_size(rota->runs) == 0;
}

bool rota_leads(const Rota *rota)
{
    return rota->leads;
}

bool schedule_is_ahead(const json_t *schedule, int64_t now)
{
    return message_integer(schedule, "last") > now + LEAP_SECONDS;
}

typedef struct {
    const char *name;
    int64_t now;
} Resumption;

static bool record_resume(void *context, json_t *record, GError **error)
{
    const Resumption *resumption = context;
    json_t *schedule = json_object_get(json_object_get(record, "schedules"), resumption->name);
    if (!schedule)
        return raise_error(error, ERROR_REFUSED, "no experiment named '%s' has been scheduled",
                           resumption->name);
    bool ahead = schedule_is_ahead(schedule, resumption->now);
    if (ahead)
        integer_set(schedule, "last", resumption->now);
    return json_object_del(schedule, "suspended") == 0 || ahead ||
           raise_error(error, ERROR_REFUSED, "'%s' is not suspended", resumption->name);
}

bool rota_resume(Store *store, const char *name, int64_t now, GError **error)
{
    return store_change(store, record_resume, &(Resumption){name, now}, error);
}
