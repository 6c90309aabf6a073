/* Steps in words. */
#include "controller/model/model.h"

static char *argv_describe(char *const *argv)
{
    GString *text = g_string_new(NULL);
    for (char *const *word = argv; *word; word++) {
        bool plain = **word && !strpbrk(*word, " \t\n'\"\\$`*?;&|<>()#");
        g_autofree char *shown = plain ? g_strdup(*word) : g_shell_quote(*word);
        g_string_append_printf(text, "%s%s", word == argv ? "" : " ", shown);
    }
    return g_string_free(text, false);
}

char *fault_step_describe(const Step *step, const FaultSpec *spec)
{
    g_autofree char *plain = fault_spec_describe(spec);
    GString *text = g_string_new(plain);
    step_describe_peer_hosts(step, text);
    bool instant = fault_spec_is_instant(spec);
    Duration length = !step->argv ? step->length : instant ? 0 : spec->duration;
    if (length == 0)
        return g_string_free(text, false);
    const char *words = instant ? "watched for" : step->argv ? "for at most" : "for";
    g_string_append_printf(text, ", %s %s", words,
                           units_format_exact(UNIT_DURATION, (double)length).text);
    return g_string_free(text, false);
}

static char *action_describe(const Step *step)
{
    switch (step->action) {
    case ACTION_FAULT:
        return fault_step_describe(step, step->fault);
    case ACTION_WAIT:
        return g_strconcat("wait ", units_format_exact(UNIT_DURATION, (double)step->length).text,
                           NULL);
    case ACTION_RUN: {
        g_autofree char *command = argv_describe(step->argv);
        g_autofree char *hosts = step->hosts ? selector_describe(step->hosts) : NULL;
        return hosts ? g_strdup_printf("run %s (hosts: %s)", command, hosts)
                     : g_strconcat("run ", command, NULL);
    }
    case ACTION_APPROVE:
        return g_strconcat("approve: ", step->question, NULL);
    default:
        return g_strdup_printf("%u in %s", step->children->len,
                               step->action == ACTION_PARALLEL ? "parallel" : "order");
    }
}

char *step_describe(const Step *step)
{
    g_autofree char *action = action_describe(step);
    const Condition *until = step->until ? step->until->pdata[0] : NULL;
    return g_strjoin(", or until ", action, until ? until->text : NULL, NULL);
}
