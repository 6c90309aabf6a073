#include "cli/perform.h"

#include "cli/output.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/verdict.h"
#include "common/document.h"

Experiment *experiment_read(const char *path, const Options *options, GError **error)
{
    g_autoptr(Node) document = document_load(path, error);
    if (!document)
        return NULL;
    g_autoptr(GPtrArray) overrides = g_ptr_array_new();
    ARRAY_FOREACH (char *, override, options->set)
        g_ptr_array_add(overrides, *override);
    g_ptr_array_add(overrides, NULL);
    const LoadOptions load = {.overrides = (const char *const *)overrides->pdata};
    return experiment_load(document, &load, error);
}

Result *experiment_observe(const Experiment *experiment, const Options *options, Observer observer)
{
    const RunOptions run = {.reach = options_reach(options),
                            .seed = options->seed,
                            .seeded = options->seeded,
                            .dry_run = options->dry_run,
                            .yes = options->yes,
                            .observer = observer};
    return experiment_run(experiment, &run);
}

/* `aside` keeps it off stdout, which then belongs to the user's command. */
static int result_print(const Result *result, bool json, bool aside)
{
    int status = result_exit_status(result);
    if (json) {
        g_autoptr(json_t) object = result_to_json(result);
        return output_json(object, status);
    }
    if (result->verdict == VERDICT_INVALID) {
        output_complaint(result->reason);
        return status;
    }
    int fd = aside ? STDERR_FILENO : STDOUT_FILENO;
    g_autoptr(Page) page = page_new(style_detect(fd));
    verdict_draw(result, page);
    if (page->style.terminal) /* apart from the progress above it */
        g_string_prepend_c(page->text, '\n');
    if (!aside)
        return output_text(page->text->str, status);
    output_aside(page->text->str);
    return status;
}

int experiment_perform(const Experiment *experiment, const Invocation *invocation)
{
    const Options *options = &invocation->options;
    bool shared = invocation->program && !options->dry_run;
    Progress *progress = progress_new(STDERR_FILENO, shared);
    g_autoptr(Result) result = experiment_observe(experiment, options, progress_observer(progress));
    progress_close(progress);
    return result_print(result, options->json, shared);
}
