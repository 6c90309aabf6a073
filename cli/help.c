#include "cli/help.h"

#include "cli/output.h"
#include "controller/verdict.h"

#define MAX_COLUMNS 100
#define FLAG_MAX_COLUMNS 28

/* Help wraps even in a pipe, which mostly leads to a pager. */
static Page *help_page_new(int fd)
{
    Style style = style_detect(fd);
    style.columns = style.columns ? MIN(style.columns, MAX_COLUMNS) : MAX_COLUMNS;
    return page_new(style);
}

void help_add_row(Page *page, const char *name, int width, const char *text)
{
    page_add(page, TONE_ACCENT, "  %s", name);
    page_cell(page, width + 4);
    page_paragraph(page, TONE_PLAIN, "%s", text);
}

int help_print_overview(bool asked)
{
    g_autoptr(Page) page = help_page_new(asked ? STDOUT_FILENO : STDERR_FILENO);
    page_heading(page, TONE_STRONG, "Usage: squall COMMAND [OPTIONS]");
    page_heading(page, TONE_PLAIN,
                 "Injects faults into running services, watches their KPIs, and gives a verdict.");
    page_heading(page, TONE_STRONG, "Commands");
    for (const Command *const *command = commands; *command; command++)
        if ((*command)->summary)
            help_add_row(page, (*command)->name, 9, (*command)->summary);
    page_heading(page, TONE_STRONG, "Options");
    help_add_row(page, "--help", 9, "show this, or after a command, that command's flags");
    help_add_row(page, "--version", 9, "show the version");

    g_autoptr(GString) statuses = g_string_new("Exit status:");
    for (Verdict verdict = VERDICT_PASSED; verdict <= VERDICT_ERROR; verdict++)
        g_string_append_printf(statuses, " %d %s%s", verdict, verdict_name(verdict),
                               verdict < VERDICT_ERROR ? "," : ".");
    page_heading(page, TONE_PLAIN, statuses->str);
    if (asked)
        return output_text(page->text->str, VERDICT_PASSED);
    output_aside(page->text->str);
    return VERDICT_INVALID;
}

static char *flag_synopsis(const Flag *flag)
{
    if (flag_is_switch(flag))
        return g_strdup(flag->name);
    return g_strconcat(flag->name, " ", flag->param->type->placeholder, NULL);
}

static char *flag_explain(const Flag *flag)
{
    const Param *param = flag->param;
    g_autofree char *choices = param->choices ? g_strjoinv(", ", (char **)param->choices) : NULL;
    const struct {
        bool applies;
        const char *label, *value;
    } remarks[] = {
        {(param->flags & PARAM_REQUIRED) && !flag->group, "required", ""},
        {choices, "one of ", choices},
        {param->fallback, "default ", param->fallback},
        {param->flags & PARAM_RAMP, "may ramp, as FROM..TO", ""},
        {param->flags & PARAM_LIST, "repeatable", ""},
    };
    GString *text = g_string_new(param->help);
    bool any = false;
    for (size_t i = 0; i < G_N_ELEMENTS(remarks); i++) {
        if (!remarks[i].applies)
            continue;
        g_string_append_printf(text, "%s%s%s", any ? "; " : " (", remarks[i].label,
                               remarks[i].value);
        any = true;
    }
    return g_string_free(g_string_append(text, any ? ")" : ""), false);
}

static void help_add_flags(Page *page, const GArray *flags)
{
    int width = 0;
    ARRAY_FOREACH (const Flag, flag, flags) {
        g_autofree char *synopsis = flag_synopsis(flag);
        if (flag->param->help)
            width = MAX(width, page_measure(page, synopsis));
    }
    const char *section = "";
    ARRAY_FOREACH (const Flag, flag, flags) {
        if (!flag->param->help)
            continue;
        if (!g_str_equal(section, flag->section))
            page_heading(page, TONE_STRONG, flag->section);
        section = flag->section;
        g_autofree char *synopsis = flag_synopsis(flag);
        g_autofree char *explanation = flag_explain(flag);
        help_add_row(page, synopsis, MIN(width, FLAG_MAX_COLUMNS), explanation);
    }
}

int help_print_command(const Invocation *invocation)
{
    const Command *command = invocation->command;
    g_autoptr(Page) page = help_page_new(STDOUT_FILENO);
    page_paragraph(page, TONE_STRONG, "Usage: squall %s%s%s [OPTIONS]%s", command->name,
                   command->operands ? " " : "", command->operands ? command->operands : "",
                   command->runs_program ? " [-- COMMAND...]" : "");
    page_heading(page, TONE_PLAIN, command->details);
    if (command->add_help)
        command->add_help(invocation, page);
    help_add_flags(page, invocation->flags);
    return output_text(page->text->str, VERDICT_PASSED);
}
