#include "cli/asking/remote.h"
#include "cli/asking/tell.h"

static int note_main(const Invocation *invocation)
{
    g_autoptr(GString) text = g_string_new(invocation->operands->pdata[1]);
    for (unsigned i = 2; i < invocation->operands->len; i++)
        g_string_append_printf(text, " %s", (const char *)invocation->operands->pdata[i]);
    return tell_run(invocation, "note", text->str);
}

const Command command_note = {
    .name = "note",
    .operands = "RUN TEXT...",
    .min_operands = 2,
    .max_operands = UINT_MAX,
    .summary = "put an observation on a run's timeline",
    .details = "Adds the text, with your name and the time, to a run that is under way or in the "
               "history. Its reports show it.",
    .flags = (const Param[]){FLAG_INVENTORY, FLAG_FLEET, FLAG_JSON, FLAG_POLICY, FLAGS_REMOTE, {0}},
    .main = note_main,
};
