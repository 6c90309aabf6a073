#include "cli/asking/remote.h"
#include "cli/asking/reply.h"
#include "cli/output.h"
#include "common/protocol.h"
#include "controller/schedule/agenda.h"

static void times_draw(const json_t *row, Page *page)
{
    size_t index;
    const json_t *time;
    json_array_foreach (json_object_get(row, "local"), index, time) {
        const json_t *blackout = json_array_get(json_object_get(row, "blackouts"), index);
        bool skipped = json_is_string(blackout) || *message_text(row, "suspended");
        page_add(page, skipped ? TONE_FAINT : TONE_PLAIN, "  %s", json_string_value(time));
        if (json_is_string(blackout)) {
            page_add(page, TONE_PLAIN, "  ");
            page_paragraph(page, TONE_WARN, "skipped: %s", json_string_value(blackout));
        } else {
            page_end_line(page);
        }
    }
}

static void row_draw(const json_t *row, Page *page)
{
    const char *name = message_text(row, "name"), *file = message_text(row, "file");
    g_autofree char *title = *name ? g_strdup_printf("%s (%s)", name, file) : g_strdup(file);
    page_heading(page, TONE_STRONG, title);
    static const struct {
        const char *key, *label;
        Tone tone;
    } facts[] = {{"schedule", "", TONE_ACCENT}, {"suspended", "suspended: ", TONE_BAD}};
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        if (*message_text(row, facts[i].key)) {
            page_add(page, facts[i].tone, "  %s", facts[i].label);
            page_paragraph(page, facts[i].tone, "%s", message_text(row, facts[i].key));
        }
    times_draw(row, page);
    if (*message_text(row, "problem")) {
        page_add(page, TONE_BAD, "  problem: ");
        page_lines(page, message_text(row, "problem"));
    }
}

static void agenda_draw(const Invocation *invocation, const json_t *reply, Page *page)
{
    const json_t *rows = json_object_get(reply, "schedules"), *row;
    if (*message_text(reply, "problem"))
        page_paragraph(page, TONE_BAD, "Suspensions are not known: %s",
                       message_text(reply, "problem"));
    if (json_is_true(json_object_get(reply, "halted")))
        page_paragraph(page, TONE_BAD, "Halted: nothing runs until `squall resume`.");
    if (json_array_size(rows) == 0)
        page_paragraph(page, TONE_PLAIN, "No experiment in %s has a schedule.",
                       invocation->options.experiments ?: "the server's folder");
    size_t index;
    json_array_foreach (rows, index, row)
        row_draw(row, page);
}

/* The times are worth showing even if the record is out of reach, which is then the `problem`. */
static int agenda_print(const Invocation *invocation, json_t *reply)
{
    const char *problem = message_text(reply, "problem");
    if (*problem && invocation->options.json)
        return reply_print_json(reply, problem);
    int status = reply_print(invocation, reply, agenda_draw);
    return *problem ? VERDICT_ERROR : status;
}

static int schedules_list(const Invocation *invocation, const Reach *reach, int64_t now)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Shelf) shelf = shelf_open(invocation->options.experiments, &error);
    g_autoptr(Policy) policy = shelf ? policy_load(policy_path(reach->policy), &error) : NULL;
    if (!policy)
        return output_failure(error, invocation->options.json);
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Fleet) fleet = fleet_open(loop, reach, &error);
    if (!fleet && error_code(error) == ERROR_INVALID)
        return output_failure(error, invocation->options.json);
    g_autoptr(json_t) record = fleet ? store_read(fleet_store(fleet), &error) : NULL;
    g_autoptr(json_t) reply =
        agenda_describe(&(Agenda){shelf, policy, record, error ? error->message : NULL, now});
    return agenda_print(invocation, reply);
}

static int schedules_ask(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply = remote_get(&invocation->options, "/schedules", &error);
    return reply ? agenda_print(invocation, reply)
                 : output_failure(error, invocation->options.json);
}

static void resumed_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply,
                         Page *page)
{
    page_paragraph(page, TONE_PLAIN, "%s is scheduled again.", message_text(reply, "resumed"));
}

static bool suspension_lift(const Options *options, const Reach *reach, int64_t now, GError **error)
{
    if (remote_applies(options)) {
        g_autofree char *path = remote_path("schedules", options->resume, "/resume");
        g_autoptr(json_t) reply = remote_post(options, path, NULL, error);
        return reply;
    }
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Fleet) fleet = fleet_open(loop, reach, error);
    return fleet && rota_resume(fleet_store(fleet), options->resume, now, error);
}

static int schedule_resume(const Invocation *invocation, const Reach *reach, int64_t now)
{
    const char *name = invocation->options.resume;
    g_autoptr(GError) error = NULL;
    if (!suspension_lift(&invocation->options, reach, now, &error))
        return output_failure(error, invocation->options.json);
    g_autoptr(json_t) reply = json_pack("{so}", "resumed", json_text(name));
    return reply_print(invocation, reply, resumed_draw);
}

static int schedule_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    const Reach reach = options_reach(options);
    int64_t now = g_get_real_time() / G_USEC_PER_SEC;
    if (options->resume)
        return schedule_resume(invocation, &reach, now);
    if (remote_applies(options))
        return schedules_ask(invocation);
    if (options->experiments)
        return schedules_list(invocation, &reach, now);
    g_autoptr(GError) error =
        g_error_new_literal(SQUALL_ERROR, ERROR_INVALID,
                            "give --experiments DIR to list the next runs, or --resume NAME");
    return output_failure(error, options->json);
}

const Command command_schedule = {
    .name = "schedule",
    .summary = "list the next scheduled runs, or resume a schedule",
    .details = "Lists when `squall serve` will next run each experiment of a folder that has a "
               "`schedule`, and shows blackouts, suspensions and broken files. Give it the same "
               "fleet or inventory, and the same policy, as the server. It starts nothing.",
    .flags = (const Param[]){{"experiments", &param_text, offsetof(Options, experiments),
                              .help = "the folder of experiment files"},
                             {"resume", &param_text, offsetof(Options, resume),
                              .help = "schedule the suspended experiment of this name again"},
                             FLAG_POLICY,
                             FLAG_INVENTORY,
                             FLAG_FLEET,
                             FLAG_JSON,
                             FLAGS_REMOTE,
                             {0}},
    .main = schedule_main,
};
