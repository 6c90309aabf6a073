#include "controller/schedule/agenda.h"

#include "common/protocol.h"
#include "controller/fleet/budget.h"
#include "controller/model/model.h"

/* A user who may not look is refused by the agent instead. */
static bool host_is_halted(void)
{
    g_autofree char *path = g_build_filename(state_directory(), HALT_FILE, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

/* Why a run may not start at that time, or NULL. */
static char *agenda_find_blackout(const Agenda *agenda, const Experiment *experiment, int64_t start)
{
    g_autoptr(GPtrArray) policies = g_ptr_array_new();
    if (agenda->policy)
        g_ptr_array_add(policies, (Policy *)agenda->policy);
    if (experiment->limits)
        g_ptr_array_add(policies, experiment->limits);
    Duration length = experiment_length(experiment);
    g_autoptr(GError) error = NULL;
    return policies_admit_time(policies, start, length, &error) ? NULL : g_strdup(error->message);
}

void agenda_add_duties(const Agenda *agenda, Turn *turn)
{
    const char *general = host_is_halted() ? "the controller's host is halted" : agenda->problem;
    PTR_ARRAY_FOREACH (const Shelved, item, shelf_items(agenda->shelf)) {
        const Experiment *experiment = item->experiment;
        if (!experiment || !experiment->schedule)
            continue;
        /* Namesakes would each take the other's timetable for an edit. */
        bool second = false;
        ARRAY_FOREACH (const Duty, other, item->clashes ? turn->duties : NULL)
            second |= g_str_equal(other->name, experiment->name);
        if (second)
            continue;
        const char *known = item->clashes ? item->problem : general;
        Duty duty = {g_strdup(experiment->name), g_strdup(item->path),
                     timetable_ref(experiment->schedule),
                     .hindrance = known ? g_strdup(known)
                                        : agenda_find_blackout(agenda, experiment, agenda->now)};
        g_array_append_val(turn->duties, duty);
    }
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_text(text) : json_null();
}

static void row_add_times(json_t *row, const Agenda *agenda, const Experiment *experiment,
                          int64_t after)
{
    for (int i = 0; i < AGENDA_NEXT_RUNS; i++) {
        after = timetable_next(experiment->schedule, experiment->name, after);
        g_autofree char *local = zone_format_time(timetable_zone(experiment->schedule), after);
        g_autofree char *blackout = agenda_find_blackout(agenda, experiment, after);
        json_array_append_new(json_object_get(row, "next"), json_integer(after));
        json_array_append_new(json_object_get(row, "local"), json_text(local));
        json_array_append_new(json_object_get(row, "blackouts"), text_or_null(blackout));
    }
}

static json_t *agenda_describe_item(const Agenda *agenda, const Shelved *item)
{
    const Experiment *experiment = item->experiment;
    const Timetable *timetable = experiment ? experiment->schedule : NULL;
    const json_t *schedules = json_object_get(agenda->record, "schedules");
    const json_t *schedule = timetable ? json_object_get(schedules, experiment->name) : NULL;
    const json_t *leader = json_object_get(json_object_get(agenda->record, "controllers"),
                                           message_text(schedule, "leader"));
    const char *problem = item->problem;
    if (!problem && schedule_is_ahead(schedule, agenda->now))
        problem = "a clock was more than a day ahead of this one; if that clock was wrong, resume "
                  "the schedule";
    json_t *row = json_pack(
        "{so so so so s[] s[] s[] so sb so so}", "name",
        text_or_null(experiment ? experiment->name : NULL), "file", json_text(item->file),
        "schedule", text_or_null(timetable ? timetable_text(timetable) : NULL), "zone",
        text_or_null(timetable ? g_time_zone_get_identifier(timetable_zone(timetable)) : NULL),
        "next", "local", "blackouts", "leader", text_or_null(message_text(leader, "host")),
        "running", json_object_get(schedule, "running") != NULL, "suspended",
        text_or_null(message_text(schedule, "suspended")), "problem", text_or_null(problem));
    if (timetable && !item->clashes)
        row_add_times(row, agenda, experiment, MAX(agenda->now, message_integer(schedule, "last")));
    return row;
}

json_t *agenda_describe(const Agenda *agenda)
{
    json_t *rows = json_array();
    PTR_ARRAY_FOREACH (const Shelved, item, shelf_items(agenda->shelf))
        if (item->problem || item->experiment->schedule)
            json_array_append_new(rows, agenda_describe_item(agenda, item));
    return json_pack("{sb so so}", "halted", budget_is_halted(agenda->record) || host_is_halted(),
                     "problem", text_or_null(agenda->problem), "schedules", rows);
}
