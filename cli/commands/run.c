#include "cli/asking/remote.h"
#include "cli/asking/remote_run.h"
#include "cli/output.h"
#include "cli/running/perform.h"
#include "cli/running/reports.h"

static int run_main(const Invocation *invocation)
{
    if (remote_applies(&invocation->options))
        return remote_run_main(invocation);
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment =
        experiment_read(invocation->operands->pdata[0], &invocation->options, &error);
    if (!experiment) {
        g_autofree char *name = g_path_get_basename(invocation->operands->pdata[0]);
        reports_write_error(&invocation->options, name, error);
        return output_failure(error, invocation->options.json);
    }
    return experiment_perform(experiment, invocation);
}

static const Param run_flags[] = {
    FLAG_SET,
    FLAG_DRY_RUN,
    FLAG_YES,
    {"seed", &param_integer, offsetof(Options, seed),
     .help = "repeat a run's random choices, such as its hosts"},
    FLAG_INVENTORY,
    FLAG_FLEET,
    FLAG_JSON,
    FLAG_REPORT,
    FLAG_MARKDOWN,
    FLAG_JUNIT,
    FLAG_POLICY,
    FLAGS_REMOTE,
    {"id", &param_text, .offset = offsetof(Options, id)},
    {"origin", &param_text, .offset = offsetof(Options, origin)},
    {"user", &param_text, .offset = offsetof(Options, user)},
    {"files_fd", &param_integer, .offset = offsetof(Options, files_fd)},
    {"cause_fd", &param_integer, .offset = offsetof(Options, cause_fd)},
    {0},
};

const Command command_run = {
    .name = "run",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "run an experiment file, and give a verdict",
    .details =
        "Runs an experiment: measures the baseline, takes the steps, undoes every fault, waits "
        "for recovery, and gives a verdict. Ctrl-C aborts it and undoes the faults. With a "
        "server, give the name of one of its experiments in place of FILE.",
    .flags = run_flags,
    .main = run_main,
};
