#include "cli/running/perform.h"

#include <fcntl.h>

#include "cli/output.h"
#include "cli/running/endings.h"
#include "cli/running/reports.h"
#include "cli/terminal/progress.h"
#include "cli/terminal/verdict.h"
#include "controller/local/caller.h"
#include "controller/notify/notifier.h"

/* Borrows the text, and ends with NULL. */
static const char **options_sets(const Options *options)
{
    const char **sets = g_new0(const char *, (options->set ? options->set->len : 0) + 1);
    size_t count = 0;
    ARRAY_FOREACH (char *, set, options->set)
        sets[count++] = *set;
    return sets;
}

Experiment *experiment_read(const char *path, const Options *options, GError **error)
{
    auto_fd fd = options->files_fd ? (int)options->files_fd : -1;
    g_autoptr(json_t) files = fd >= 0 ? json_loadfd(fd, 0, NULL) : NULL;
    if (fd >= 0 && !files) {
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "the experiment was not handed over");
        return NULL;
    }
    g_autofree const char **sets = options_sets(options);
    return experiment_load_file(&(LoadOptions){sets, .path = path, .files = files}, error);
}

bool experiment_check_hosts(const Experiment *experiment, const Options *options, Roster **roster,
                            GError **error)
{
    const Reach reach = options_reach(options);
    if (!experiment_fits_reach(experiment, &reach, error))
        return false;
    if (!experiment_has_hosts(experiment) || !reach_is_wide(&reach))
        return true;
    if (!*roster)
        *roster = reach_load_roster(&reach, error);
    return *roster && experiment_vet_hosts(experiment, *roster, error);
}

Result *experiment_observe(const Experiment *experiment, const Options *options, Observer observer)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_load(&error);
    if (!settings || !reports_check(options, &error)) {
        reports_write_error(options, experiment_name(experiment), error);
        return result_from_error(experiment_name(experiment), error);
    }
    reports_forestall(options, experiment_name(experiment));
    g_autofree char *id = options->id ? g_strdup(options->id) : run_id_new();
    RunOptions run = {options_reach(options),
                      .seed = options->seed,
                      .seeded = options->seeded,
                      .dry_run = options->dry_run,
                      .yes = options->yes,
                      .id = id,
                      .cause_fd = (int)options->cause_fd,
                      .observers = {observer}};
    if (run.cause_fd)
        fcntl(run.cause_fd, F_SETFD, FD_CLOEXEC);
    if (options->dry_run)
        return experiment_run(experiment, &run);

    g_autofree char *user = options->user ? g_strdup(options->user) : caller_name();
    g_autofree const char **sets = options_sets(options);
    g_autofree char *reach = reach_identify(&run.reach);
    const Provenance provenance = {
        id,   user, options->origin ? options->origin : "command", experiment_path(experiment),
        sets, reach};
    Recorder *recorder = recorder_new(experiment, &provenance, settings);
    Notifier *notifier = notifier_new(experiment, &provenance, settings);
    run.observers[1] = recorder_observer(recorder);
    run.observers[2] = notifier_observer(notifier);
    Result *result = experiment_run(experiment, &run);
    notifier_finish(notifier, result); /* first, so that its warnings are stored */
    g_autoptr(json_t) dossier = recorder_finish(recorder, result);
    if (!reports_write(options, dossier, &error))
        result_add_finding(result, VERDICT_ERROR, error->message);
    return result;
}

int result_print(const Result *result, bool json, bool aside)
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
    endings_defer();
    const Options *options = &invocation->options;
    bool shared = invocation->program && !options->dry_run;
    Progress *progress = progress_new(STDERR_FILENO, shared);
    g_autoptr(Result) result = experiment_observe(experiment, options, progress_observer(progress));
    progress_close(progress);
    return result_print(result, options->json, shared);
}
