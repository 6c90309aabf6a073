#include "cli/asking/remote.h"
#include "cli/asking/reply.h"
#include "cli/output.h"
#include "cli/running/reports.h"
#include "common/protocol.h"

static void written_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply,
                         Page *page)
{
    page_paragraph(page, TONE_PLAIN, "Wrote %s", message_text(reply, "report"));
}

static int report_main(const Invocation *invocation)
{
    Options options = invocation->options;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) dossier = dossier_fetch(&options, invocation->operands->pdata[0], &error);
    if (!dossier)
        return output_failure(error, options.json);

    g_autofree char *name = g_strconcat(message_text(dossier, "id"), ".html", NULL);
    bool named = options.report || options.markdown || options.junit;
    if (!named)
        options.report = g_strdelimit(name, "/", '-');
    if (!reports_check(&options, &error) || !reports_write(&options, dossier, &error))
        return output_failure(error, options.json);
    if (named && !options.json) /* stdout may be one of the files */
        return VERDICT_PASSED;
    g_autoptr(json_t) reply = json_pack("{ss}", "run", message_text(dossier, "id"));
    const char *const files[][2] = {
        {"report", options.report}, {"markdown", options.markdown}, {"junit", options.junit}};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (files[i][1])
            json_object_set_new(reply, files[i][0], json_text(files[i][1]));
    return reply_print(invocation, reply, written_draw);
}

const Command command_report = {
    .name = "report",
    .operands = "RUN",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "write up a run as HTML, Markdown or JUnit XML",
    .details = "Writes reports of a run in the history, which may still be under way. RUN is its "
               "id, the start of that, or `last`. With no file named, it writes ID.html here.",
    .flags = (const Param[]){FLAG_REPORT, FLAG_MARKDOWN, FLAG_JUNIT, FLAG_JSON, FLAGS_REMOTE, {0}},
    .main = report_main,
};
