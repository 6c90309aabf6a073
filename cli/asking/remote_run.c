#include "cli/asking/remote_run.h"

#include <math.h>
#include <signal.h>

#include "cli/asking/remote.h"
#include "cli/output.h"
#include "cli/running/perform.h"
#include "cli/running/reports.h"
#include "cli/terminal/progress.h"
#include "common/protocol.h"

#define POLL_INTERVAL (250 * MILLISECOND)
#define POLL_PATIENCE (10 * SECOND)
#define SILENCE_LIMIT (30 * SECOND)

typedef struct {
    const Options *options;
    const char *id;
    Observer observer;
    double shown_at;   /* the time of the last entry that was shown, */
    size_t shown_ties; /* and how many of that very time were */
    double horizon;    /* nothing before this is asked for again */
    unsigned signals;
    bool stopped;
} Follower;

static bool ending_is_pending(G_GNUC_UNUSED void *context)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP);
}

static void follower_say(const Follower *follower, double at, const char *text)
{
    follower->observer.on_event(follower->observer.context, (Duration)(at * SECOND), text);
}

static void follower_show(Follower *follower, const json_t *timeline)
{
    size_t index = 0, ties = 0;
    const json_t *entry = NULL;
    json_array_foreach (timeline, index, entry) {
        double at = json_number_value(json_object_get(entry, "at"));
        if (at > follower->shown_at)
            follower->shown_ties = ties = 0;
        if (at < follower->shown_at || ++ties <= follower->shown_ties)
            continue;
        follower->shown_at = at;
        follower->shown_ties = ties;
        const char *text = message_text(entry, "text");
        g_autofree char *line =
            g_str_equal(message_text(entry, "kind"), "note")
                ? g_strdup_printf("note by %s: %s", message_text(entry, "user"), text)
                : g_strdup(text);
        follower_say(follower, at, line);
    }
}

/* Keeps each answer short through a long step. The margin is for what is stored out of order. */
static void follower_move_horizon(Follower *follower, const json_t *dossier)
{
    double latest = follower->shown_at;
    const char *name = NULL;
    const json_t *series = NULL;
    json_object_foreach (json_object_get(dossier, "series"), name, series) {
        const json_t *times = json_object_get(series, "at");
        latest = fmax(latest, json_number_value(json_array_get(times, json_array_size(times) - 1)));
    }
    follower->horizon = fmax(follower->horizon, floor(latest) - 5);
}

static json_t *follower_ask(const Follower *follower, const char *method, const char *rest,
                            GError **error)
{
    g_autofree char *path = remote_path("runs", follower->id, rest);
    g_autoptr(json_t) body = g_str_equal(method, "POST") ? json_object() : NULL;
    const RemoteRequest request = {method, path, body, POLL_PATIENCE, ending_is_pending};
    return remote_request(follower->options, &request, error);
}

static json_t *follower_poll(Follower *follower, GError **error)
{
    /* A run that has only just been started cannot be stopped yet, so this is tried until it works.
     */
    if (follower->signals > 0 && !follower->stopped) {
        g_autoptr(json_t) reply = follower_ask(follower, "POST", "/stop", NULL);
        follower->stopped = reply;
    }
    g_autofree char *query =
        follower->horizon > 0 ? g_strdup_printf("?after=%.0f", follower->horizon) : g_strdup("");
    json_t *dossier = follower_ask(follower, "GET", query, error);
    follower_show(follower, json_object_get(dossier, "timeline"));
    follower_move_horizon(follower, dossier);
    return dossier;
}

/* Returns false at the second signal. */
static bool follower_pause(Follower *follower)
{
    sigset_t endings = endings_list();
    if (sigtimedwait(&endings, NULL, &(struct timespec){.tv_nsec = POLL_INTERVAL}) < 0)
        return true;
    if (++follower->signals == 1)
        follower_say(follower, follower->shown_at, "asking the server to stop the run");
    return follower->signals == 1;
}

static bool follower_await_end(Follower *follower, GError **error)
{
    for (Instant heard = clock_now(); follower_pause(follower);) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(json_t) dossier = follower_poll(follower, &failure);
        if (dossier && !g_str_equal(message_text(dossier, "verdict"), "running"))
            return true;
        if (dossier)
            heard = clock_now();
        else if (clock_now() - heard > SILENCE_LIMIT)
            return raise_error(error, ERROR_FAILED,
                               "%s. Run %s may still be going: see `squall status`",
                               failure->message, follower->id);
    }
    return raise_error(error, ERROR_FAILED, "no longer following run %s, which %s", follower->id,
                       follower->stopped ? "the server has stopped"
                                         : "is NOT known to have stopped: see `squall status`");
}

static json_t *order_compose(const char *name, const Options *options, GError **error)
{
    g_autoptr(json_t) sets = json_object();
    ARRAY_FOREACH (char *, set, options->set) {
        g_autofree char *text = g_utf8_make_valid(*set, -1);
        const char *equals = strchr(text, '=');
        if (!equals) {
            g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "--set needs NAME=VALUE, not '%s'",
                        text);
            return NULL;
        }
        json_object_setn_new(sets, text, (size_t)(equals - text), json_string(equals + 1));
    }
    return json_pack("{so sO}", "experiment", json_text(name), "set", sets);
}

static bool order_check(const char *name, const Options *options, GError **error)
{
    if (options->dry_run || options->yes || options->seeded)
        return raise_error(error, ERROR_INVALID,
                           "a run on a server takes no --dry-run, --yes or --seed");
    if (strchr(name, '/') || g_str_has_suffix(name, ".yaml") || g_str_has_suffix(name, ".yml"))
        return raise_error(error, ERROR_INVALID,
                           "a server runs its own experiments, by name; to run the file %s here, "
                           "give neither --server nor SQUALL_SERVER",
                           name);
    if (!reports_check(options, error))
        return false;
    reports_forestall(options, name);
    return true;
}

static char *order_place(const char *name, const Options *options, GError **error)
{
    g_autoptr(json_t) order =
        order_check(name, options, error) ? order_compose(name, options, error) : NULL;
    g_autoptr(json_t) reply = order ? remote_post(options, "/runs", order, error) : NULL;
    return reply ? g_strdup(message_text(reply, "id")) : NULL;
}

static json_t *run_follow(const char *id, const Options *options, bool *stopped, GError **error)
{
    Progress *progress = progress_new(STDERR_FILENO, true);
    Follower follower = {options, id, .observer = progress_observer(progress)};
    g_autofree char *line = g_strdup_printf("run %s, on %s", id, remote_named(options));
    follower_say(&follower, 0, line);
    bool ended = follower_await_end(&follower, error);
    progress_close(progress);
    *stopped = follower.stopped;
    return ended ? dossier_fetch(options, id, error) : NULL;
}

/* A run that was killed has no result. Nor has one that was stopped as its process started. */
static Result *dossier_result(const json_t *dossier, const char *id, bool stopped)
{
    Result *result = result_from_json(json_object_get(dossier, "result"));
    if (result)
        return result;
    result = result_new(id, message_text(dossier, "name"));
    if (stopped && json_array_size(json_object_get(dossier, "timeline")) == 0)
        result_add_finding(result, VERDICT_ABORTED, "stopped before it began");
    else
        result_add_finding(result, VERDICT_ERROR, "the run was interrupted, and gave no verdict");
    return result;
}

int remote_run_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    g_autoptr(GError) error = NULL;
    sigset_t endings = endings_list(); /* from before the start, so that none leaves a run behind */
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    const char *name = invocation->operands->pdata[0];
    g_autofree char *id = order_place(name, options, &error);
    bool stopped = false;
    g_autoptr(json_t) dossier = id ? run_follow(id, options, &stopped, &error) : NULL;
    if (!dossier) {
        reports_write_error(options, name, error);
        return output_failure(error, options->json);
    }
    g_autoptr(Result) result = dossier_result(dossier, id, stopped);
    if (!reports_write(options, dossier, &error))
        result_add_finding(result, VERDICT_ERROR, error->message);
    return result_print(result, options->json, false);
}
