#include "cli/help.h"
#include "cli/output.h"
#include "cli/running/detach.h"
#include "cli/running/reports.h"
#include "common/document.h"
#include "common/text.h"
#include "injector/kinds.h"

#define FAULT_SECTION "The fault"

/* The flags depend on the kind, so it is found before they are read. NULL if none is named. */
static const char *words_find_kind(char *const *words)
{
    if (*words && **words != '-')
        return *words;
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        if (words_contain(words, (*kind)->name))
            return (*kind)->name;
    return NULL;
}

static char *kinds_list(void)
{
    GString *names = g_string_new(NULL);
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        text_join(names, ", ", (*kind)->name);
    return g_string_free(names, false);
}

static bool inject_add_flags(Invocation *invocation, GError **error)
{
    Node *step = invocation->extra;
    const char *name = words_find_kind(invocation->words);
    if (!name && !invocation->help) {
        g_autofree char *names = kinds_list();
        return raise_error(error, ERROR_INVALID, "inject needs KIND, which is one of %s", names);
    }
    if (name) {
        const FaultKind *kind = fault_kind_find(name, error);
        if (!kind)
            return false;
        flags_add_table(invocation->flags, FAULT_SECTION, kind->params, step, NULL);
    }
    g_autoptr(GPtrArray) common = params_list(fault_spec_params);
    PTR_ARRAY_FOREACH (const Param, param, common)
        if (!g_str_equal(param->name, "fault") && !g_str_equal(param->name, "target"))
            flags_add(invocation->flags, FAULT_SECTION, param, step, NULL);
    flags_add_table(invocation->flags, TARGET_SECTION, target_params, step, "target");
    return true;
}

static void inject_add_help(const Invocation *invocation, Page *page)
{
    const char *name = words_find_kind(invocation->words);
    page_heading(page, TONE_STRONG,
                 name ? "Kind" : "Kinds (`squall inject KIND --help` adds the flags of one)");
    int width = 0;
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        width = MAX(width, page_measure(page, (*kind)->name));
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        if (!name || g_str_equal(name, (*kind)->name))
            help_add_row(page, (*kind)->name, width, (*kind)->summary);
}

/* Flags have no variables: the shell has had its turn. */
static void node_escape_variables(Node *node)
{
    PTR_ARRAY_FOREACH (Node, child, node->children)
        node_escape_variables(child);
    if (node->kind != NODE_SCALAR)
        return;
    GString *text = g_string_new(node->text);
    variables_escape(text);
    g_free(node->text);
    node->text = g_string_free(text, false);
}

static bool inject_check_usage(const Invocation *invocation, const FaultKind *kind, GError **error)
{
    if (!flags_require(invocation->flags, kind->name, error))
        return false;
    if (invocation->program && invocation->options.detach)
        return raise_error(error, ERROR_INVALID, "--detach cannot go with `-- COMMAND`");
    const Node *target = node_get(invocation->extra, "target");
    if (node_get(target, "everything") && target->children->len > 1)
        return raise_error(error, ERROR_INVALID, "--everything cannot go with another target");
    if (invocation->program)
        return true;
    if (!target)
        return raise_error(error, ERROR_INVALID,
                           "%s needs a target, such as --pid, --process, --cgroup or --everything; "
                           "see `squall inject %s --help`",
                           kind->name, kind->name);
    if (!kind->instant && !node_get(invocation->extra, "for"))
        return raise_error(error, ERROR_INVALID, "%s needs --for DURATION, such as --for 30s",
                           kind->name);
    return true;
}

/* An experiment of one step, named after the kind. */
static Experiment *inject_load(const Invocation *invocation, GError **error)
{
    const FaultKind *kind = fault_kind_find(invocation->operands->pdata[0], error);
    if (!kind || !inject_check_usage(invocation, kind, error))
        return NULL;

    Node *step = node_copy(invocation->extra);
    g_autoptr(Node) document = node_new_map();
    node_set(document, "name", node_new_scalar(kind->name));
    node_set(document, "steps", node_new_list());
    node_append(node_get(document, "steps"), step);
    node_set(step, "fault", node_new_scalar(kind->name));
    node_escape_variables(step);
    const LoadOptions options = {.command = (const char *const *)invocation->program};
    return experiment_load(document, &options, error);
}

static bool inject_vet(const Invocation *invocation, GError **error)
{
    g_autoptr(Experiment) experiment = inject_load(invocation, error);
    return experiment != NULL;
}

static int inject_main(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment = inject_load(invocation, &error);
    if (!experiment) {
        flags_reword_error(invocation->flags, error);
        reports_write_error(&invocation->options, invocation->operands->pdata[0], error);
        return output_failure(error, invocation->options.json);
    }
    if (invocation->options.detach && !invocation->options.dry_run)
        return experiment_detach(experiment, invocation);
    return experiment_perform(experiment, invocation);
}

static const Param inject_flags[] = {
    {"detach", &param_flag, offsetof(Options, detach),
     .help = "return once the fault is active, and print the run's id"},
    FLAG_DRY_RUN,
    FLAG_YES,
    FLAG_JSON,
    FLAG_REPORT,
    FLAG_MARKDOWN,
    FLAG_JUNIT,
    FLAG_POLICY,
    FLAG_ANNOUNCE_FD,
    {0},
};

const Command command_inject = {
    .name = "inject",
    .operands = "KIND",
    .min_operands = 1,
    .max_operands = 1,
    .runs_program = true,
    .summary = "inject one fault, with no file",
    .details = "Injects one fault. With a COMMAND, the fault holds while that runs as the user who "
               "called sudo, --for is optional, and COMMAND is the target unless another is given.",
    .flags = inject_flags,
    .add_flags = inject_add_flags,
    .add_help = inject_add_help,
    .vet = inject_vet,
    .main = inject_main,
};
