#include "cli/command.h"

#include "cli/help.h"
#include "cli/output.h"
#include "common/suggest.h"
#include "controller/verdict.h"

const Command *const commands[] = {
    &command_run,      &command_inject,
    &command_check,    &command_discover,
    &command_status,   &command_stop,
    &command_approve,  &command_note,
    &command_halt,     &command_resume,
    &command_recover,  &command_fmea,
    &command_report,   &command_history,
    &command_schedule, &command_serve,
    &command_doctor,   &command_fleet,
    &command_agent,    &command_warden,
    &command_keeper,   &command_scout,
    &command_load,     &command_describe,
    &command_parse,    NULL,
};

Reach options_reach(const Options *options)
{
    return (Reach){options->policy, options->inventory, options->fleet};
}

static const Command *command_find(const char *name, GError **error)
{
    const char *names[G_N_ELEMENTS(commands) + 2] = {"--help", "--version"};
    size_t count = 2;
    for (const Command *const *command = commands; *command; command++) {
        if (g_str_equal((*command)->name, name))
            return *command;
        if ((*command)->summary)
            names[count++] = (*command)->name;
    }
    bool is_flag = *name == '-';
    if (is_flag)
        names[2] = NULL;
    g_autofree char *hint = suggest_name(name, is_flag ? names : names + 2);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "unknown %s '%s'%s%s",
                is_flag ? "flag" : "command", name, is_flag ? " before the command" : "", hint);
    return NULL;
}

static void invocation_clear(Invocation *invocation)
{
    params_clear(invocation->command->flags, &invocation->options);
    g_ptr_array_unref(invocation->operands);
    g_array_unref(invocation->flags);
    node_free(invocation->extra);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Invocation, invocation_clear)

static bool invocation_take_operands(Invocation *invocation, GError **error)
{
    const Command *command = invocation->command;
    GPtrArray *operands = invocation->operands;
    char *const *rest = words_after_separator(invocation->words);
    if (command->runs_program) {
        if (rest && !*rest)
            return raise_error(error, ERROR_INVALID, "`--` must be followed by a command");
        invocation->program = g_steal_pointer(&rest);
    }
    for (; rest && *rest; rest++)
        g_ptr_array_add(operands, *rest);

    if (operands->len < command->min_operands)
        return raise_error(error, ERROR_INVALID, "%s needs %s; see `squall %s --help`",
                           command->name, command->operands, command->name);
    if (operands->len > command->max_operands)
        return raise_error(error, ERROR_INVALID, "unexpected argument '%s'; see `squall %s --help`",
                           (char *)operands->pdata[command->max_operands], command->name);
    return true;
}

static int command_invoke(const Command *command, char *const *words, bool json, bool help,
                          bool rehearsal)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Node) values = node_new_map();
    g_auto(Invocation) invocation = {command,        words,        flags_new(),
                                     node_new_map(), .help = help, .operands = g_ptr_array_new()};
    if (command->add_flags && !command->add_flags(&invocation, &error))
        return output_failure(error, json);
    flags_add_table(invocation.flags, "Options", command->flags, values, NULL);
    if (help)
        return help_print_command(&invocation);

    if (!flags_parse(invocation.flags, words, invocation.operands, &error) ||
        !invocation_take_operands(&invocation, &error) ||
        !params_load(values, command->flags, &invocation.options, &error))
        return output_failure(error, json);
    invocation.options.seeded = node_get(values, "seed") != NULL;
    if (!rehearsal)
        return command->main(&invocation);
    return !command->vet || command->vet(&invocation, &error) ? VERDICT_PASSED
                                                              : output_failure(error, json);
}

static bool word_asks_help(const char *word)
{
    return g_str_equal(word, "--help") || g_str_equal(word, "-h") || g_str_equal(word, "help");
}

/* The place of the command's name. The flags that most commands share may come before it. */
static size_t words_find_command(char *const *words)
{
    size_t place = 0;
    while (words[place]) {
        if (g_str_equal(words[place], "--policy") && words[place + 1])
            place += 2;
        else if (g_str_equal(words[place], "--json") || g_str_has_prefix(words[place], "--policy="))
            place++;
        else
            break;
    }
    return words[place] ? place : 0;
}

static int words_dispatch(char *const *words, bool rehearsal)
{
    bool json = words_contain(words, "--json") || words_contain(words, "--json=true");
    bool help = words_contain(words, "--help") || words_contain(words, "-h");
    for (; *words && word_asks_help(*words); words++)
        help = true;
    if (!*words)
        return help_print_overview(help);
    if (g_str_equal(*words, "--version"))
        return output_text("squall " SQUALL_VERSION "\n", VERDICT_PASSED);

    size_t place = words_find_command(words);
    g_autoptr(GPtrArray) others = g_ptr_array_new_null_terminated(1, NULL, true);
    for (size_t i = 0; words[i]; i++)
        if (i != place)
            g_ptr_array_add(others, words[i]);
    g_autoptr(GError) error = NULL;
    const Command *command = command_find(words[place], &error);
    return command ? command_invoke(command, (char *const *)others->pdata, json, help, rehearsal)
                   : output_failure(error, json);
}

int command_dispatch(char *const *words)
{
    return words_dispatch(words, false);
}

int command_rehearse(char *const *words)
{
    return words_dispatch(words, true);
}
