/* Every parameter table as JSON: the source of the reference, the schema and the man pages. */
#include "cli/command.h"
#include "cli/output.h"
#include "common/members.h"
#include "common/secret.h"
#include "controller/fleet/hosts/way.h"
#include "controller/fmea/worksheet.h"
#include "controller/model/model.h"
#include "controller/notify/webhook.h"
#include "controller/settings.h"

static json_t *table_describe(const Param *table);

/* Only a type that reads plain numbers has a maximum that it can spell. */
static char *maximum_spell(const Param *param)
{
    const ParamType *type = param->type;
    if (param->maximum == 0)
        return NULL;
    if (type == &param_integer || type == &param_duration || type == &param_size)
        return type->format(param, &(int64_t){(int64_t)param->maximum});
    if (type == &param_share || type == &param_rate || type == &param_bandwidth)
        return type->format(param, &param->maximum);
    return NULL;
}

static json_t *param_describe(const Param *param)
{
    g_autofree char *maximum = maximum_spell(param);
    unsigned flags = param->flags;
    bool ramps = flags & PARAM_RAMP || param->type == &param_amount_ramp;
    return json_pack("{s:s, s:s, s:s?, s:s?, s:s?, s:o, s:b, s:b, s:b, s:b, s:o}", "name",
                     param->name, "type", param->type->placeholder, "help", param->help, "default",
                     param->fallback, "maximum", maximum, "choices", json_texts(param->choices),
                     "required", flags & PARAM_REQUIRED, "list",
                     flags & (PARAM_LIST | PARAM_REPEATED), "ramp", ramps, "positive",
                     flags & PARAM_POSITIVE, "keys", table_describe(param->table));
}

static json_t *table_describe(const Param *table)
{
    json_t *keys = json_array();
    g_autoptr(GPtrArray) rows = params_list(table);
    PTR_ARRAY_FOREACH (const Param, row, rows)
        json_array_append_new(keys, param_describe(row));
    return keys;
}

/* Leaves out those that help leaves out. */
static json_t *flags_describe(const GArray *flags)
{
    json_t *list = json_array();
    ARRAY_FOREACH (const Flag, flag, flags) {
        if (!flag->param->help)
            continue;
        json_t *entry = param_describe(flag->param);
        json_object_set_new(entry, "flag", json_string(flag->name));
        json_object_set_new(entry, "switch", json_boolean(flag_is_switch(flag)));
        json_object_set_new(entry, "section", json_string(flag->section));
        if (flag->group)
            json_object_set_new(entry, "required", json_false());
        json_array_append_new(list, entry);
    }
    return list;
}

static json_t *command_describe_one(const Command *command)
{
    g_autoptr(GArray) flags = flags_new();
    Invocation invocation = {command, (char *const[]){NULL}, flags, .help = true};
    if (command->add_flags)
        command->add_flags(&invocation, NULL);
    flags_add_table(flags, "Options", command->flags, NULL, NULL);
    return json_pack("{s:s, s:s?, s:b, s:s, s:s, s:o}", "name", command->name, "operands",
                     command->operands, "runs_program", command->runs_program, "summary",
                     command->summary, "details", command->details, "flags", flags_describe(flags));
}

static json_t *commands_describe(void)
{
    json_t *list = json_array();
    for (const Command *const *command = commands; *command; command++)
        if ((*command)->summary)
            json_array_append_new(list, command_describe_one(*command));
    return list;
}

/* Returns the new entry, borrowed. */
static json_t *kinds_append(json_t *kinds, const char *name, const char *summary,
                            const Param *table)
{
    json_t *kind = json_pack("{s:s, s:s*, s:o}", "name", name, "summary", summary, "keys",
                             table_describe(table));
    json_array_append_new(kinds, kind);
    return kind;
}

static json_t *faults_describe(void)
{
    json_t *list = json_array();
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++) {
        json_t *entry = kinds_append(list, (*kind)->name, (*kind)->summary, (*kind)->params);
        g_autoptr(GArray) flags = flags_new();
        flags_add_table(flags, "The fault", (*kind)->params, NULL, NULL);
        json_object_set_new(entry, "instant", json_boolean((*kind)->instant));
        json_object_set_new(entry, "flags", flags_describe(flags));
    }
    return list;
}

static json_t *probes_describe(void)
{
    json_t *list = json_array();
    for (const ProbeKind *const *each = probe_kinds; *each; each++) {
        const ProbeKind *kind = *each;
        json_t *entry = kinds_append(list, kind->name, kind->summary, kind->params);
        g_autofree char *rate = kind->rate > 0 ? param_rate.format(NULL, &kind->rate) : NULL;
        g_autofree char *timeout =
            kind->timeout ? param_duration.format(NULL, &kind->timeout) : NULL;
        json_object_set_new(entry, "defaults",
                            json_pack("{s:s*, s:s*}", "rate", rate, "timeout", timeout));
    }
    return list;
}

static json_t *patterns_describe(void)
{
    json_t *list = json_array();
    for (const PatternKind *const *kind = pattern_kinds; *kind; kind++)
        kinds_append(list, (*kind)->name, (*kind)->summary, (*kind)->params);
    return list;
}

static json_t *steps_describe(void)
{
    json_t *list = json_array();
    for (const StepSort *sort = step_sorts; sort->name; sort++)
        kinds_append(list, sort->name, NULL, sort->params);
    return list;
}

static json_t *tables_describe(void)
{
    static const struct {
        const char *name;
        const Param *table;
    } tables[] = {
        {"experiment", experiment_params},
        {"step", step_params},
        {"fault", fault_spec_params},
        {"target", target_params},
        {"command_target", command_target_params},
        {"peer_hosts", peer_group_params},
        {"probe", probe_spec_params},
        {"secret", secret_params},
        {"selector", selector_params},
        {"schedule", timetable_params},
        {"policy", policy_params},
        {"settings", settings_params},
        {"webhook", webhook_params},
        {"inventory", roster_params},
        {"host", host_params},
        {"way", way_params},
        {"worksheet", worksheet_params},
        {"failure_mode", failure_mode_params},
    };
    json_t *map = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        json_object_set_new(map, tables[i].name, table_describe(tables[i].table));
    return map;
}

static int describe_main(G_GNUC_UNUSED const Invocation *invocation)
{
    g_autoptr(json_t) all = json_pack(
        "{s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "version", SQUALL_VERSION, "commands",
        commands_describe(), "faults", faults_describe(), "probes", probes_describe(), "patterns",
        patterns_describe(), "steps", steps_describe(), "tables", tables_describe());
    return output_json(all, VERDICT_PASSED);
}

const Command command_describe = {
    .name = "describe",
    .details = "Prints every command, flag and key as JSON. The reference, the schema and the man "
               "pages are made from it.",
    .flags = (const Param[]){{0}},
    .main = describe_main,
};
