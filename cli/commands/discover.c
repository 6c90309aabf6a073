#include "cli/command.h"
#include "cli/output.h"
#include "cli/terminal/discovered.h"
#include "common/protocol.h"
#include "common/target.h"
#include "controller/discover/drafts.h"
#include "controller/discover/gauge.h"

static bool discover_add_flags(Invocation *invocation, GError **error G_GNUC_UNUSED)
{
    flags_add_table(invocation->flags, TARGET_SECTION, target_params, invocation->extra, NULL);
    return true;
}

static bool discover_check_usage(const Invocation *invocation, GError **error)
{
    const DiscoverOptions *options = &invocation->options.discover;
    const Node *keys = invocation->extra;
    if (keys->children->len == 0)
        return raise_error(error, ERROR_INVALID,
                           "discover needs a target, such as --unit, --container or --process; see "
                           "`squall discover --help`");
    Target target = {0};
    bool valid = param_target.parse(NULL, keys, &target, error);
    param_target.clear(NULL, &target);
    if (!valid)
        return false;
    if (options->outside && !options->probe)
        return raise_error(error, ERROR_INVALID, "--outside needs --probe URL");
    if (options->probe && !gauge_check_url(options->probe, error)) {
        g_prefix_error(error, "--probe: ");
        return false;
    }
    return !options->out || drafts_check_folder(options->out, error);
}

static void discover_on_watching(Duration length)
{
    g_autofree char *text =
        g_strdup_printf("Watching for %s. Ctrl-C ends it early.\n", duration_format(length).text);
    output_aside(text);
}

/* Adds `out`, `files` and `caveats` to the findings. */
static bool discover_draft(json_t *findings, const DiscoveryOptions *options, const char *folder,
                           GError **error)
{
    g_autoptr(Vantage) vantage = vantage_choose(findings, options, error);
    if (!vantage)
        return false;
    g_autoptr(json_t) drafts = drafts_make(findings, vantage);
    if (json_object_size(drafts) == 0)
        return raise_error(error, ERROR_REFUSED,
                           "no dependency was seen; watch for longer, or while it is under load");
    if (!drafts_write(drafts, folder, error))
        return false;
    json_t *files = json_array();
    for (void *at = json_object_iter(drafts); at; at = json_object_iter_next(drafts, at))
        json_array_append_new(files, json_string(json_object_iter_key(at)));
    json_object_update_new(findings, json_pack("{so so s[ss*]}", "out", json_text(folder), "files",
                                               files, "caveats", vantage_caveat(vantage),
                                               vantage_staleness(vantage)));
    return true;
}

/* What was seen is shown even if the drafts have failed. */
static int discover_print(json_t *findings, const GError *failure, bool json)
{
    int status = failure ? (int)verdict_of_error(failure) : VERDICT_PASSED;
    if (json) {
        json_object_set_new(findings, "version", json_integer(RESULT_VERSION));
        if (failure)
            json_object_update_new(findings, json_pack("{ss so}", "verdict", verdict_name(status),
                                                       "reason", json_text(failure->message)));
        return output_json(findings, status);
    }
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    discovered_draw(findings, page);
    status = output_text(page->text->str, status);
    if (failure)
        output_complaint(failure->message);
    return status;
}

static int discover_main(const Invocation *invocation)
{
    const Options *flags = &invocation->options;
    g_autoptr(GError) error = NULL;
    if (!discover_check_usage(invocation, &error))
        return output_failure(error, flags->json);
    g_autoptr(json_t) target = node_to_json(invocation->extra);
    const DiscoveryOptions options = {.target = target,
                                      .length = flags->discover.length,
                                      .url = flags->discover.probe,
                                      .outside = flags->discover.outside,
                                      .policy = flags->policy,
                                      .on_watching = discover_on_watching};
    g_autoptr(json_t) findings = discovery_run(&options, &error);
    if (!findings)
        return output_failure(error, flags->json);
    if (flags->discover.out && !discover_draft(findings, &options, flags->discover.out, &error))
        g_prefix_error(&error, "nothing was written: ");
    return discover_print(findings, error, flags->json);
}

static const Param discover_flags[] = {
    {"for", &param_duration, offsetof(Options, discover.length), "how long to watch",
     .flags = PARAM_POSITIVE, .fallback = "30s", .maximum = 24.0 * HOUR},
    {"out", &param_text, offsetof(Options, discover.out),
     .help = "write a worksheet and experiments into this folder"},
    {"probe", &param_text, offsetof(Options, discover.probe),
     .help = "a URL that needs the dependencies: it is requested 25 times a second during the "
             "watch, and the experiments judge the service by it"},
    {"outside", &param_flag, offsetof(Options, discover.outside),
     .help = "request that URL from this network namespace, even if the target has its own"},
    FLAG_JSON,
    FLAG_POLICY,
    {0},
};

const Command command_discover = {
    .name = "discover",
    .summary = "find a service's dependencies, and draft experiments",
    .details = "Watches a target, and lists what it listens on and what it calls. It changes "
               "nothing, overwrites nothing, and sends nothing without --probe.",
    .flags = discover_flags,
    .add_flags = discover_add_flags,
    .main = discover_main,
};
