/* The routes that ask agents. An inventory's orders leave this host out, but the server's
 * experiments without `hosts` run here, so those that end faults go here as well. */
#include "common/protocol.h"
#include "controller/fleet/orders/digest.h"
#include "controller/fleet/orders/orders.h"
#include "controller/serve/api.h"

/* What the command prints with --json. Takes `reply`, which may be NULL. */
static json_t *reply_finish(json_t *reply, bool silence_fails)
{
    g_autoptr(json_t) taken = reply;
    return taken ? reply_publish(taken, digest_fault(taken, silence_fails)) : NULL;
}

json_t *status_fetch(const Reach *reach, GError **error)
{
    return reply_finish(reach_is_wide(reach) ? fleet_status(reach, error)
                                             : host_request(reach->policy, "status", NULL, error),
                        false);
}

json_t *hosts_fetch(const Reach *reach, GError **error)
{
    return reply_finish(fleet_list(reach, error), false);
}

static void exchange_pass_on(Exchange *exchange, json_t *news, const GError *error)
{
    exchange->reply = json_incref(news);
    exchange_conclude(exchange, error);
}

/* A rollback's commands may hold a password. Other requests share `status`. */
static void exchange_pass_on_censored(Exchange *exchange, json_t *status, const GError *error)
{
    g_autoptr(json_t) copy = json_copy(status);
    json_t *owed = json_deep_copy(json_object_get(status, "owed"));
    for (size_t i = 0; i < json_array_size(owed); i++)
        json_object_del(json_array_get(owed, i), "rollback");
    json_object_set_new(copy, "owed", owed);
    exchange_pass_on(exchange, copy, error);
}

void api_show_status(Exchange *exchange)
{
    bulletin_ask(exchange->server->status, exchange,
                 exchange->bearer.role < ROLE_OPERATOR ? exchange_pass_on_censored
                                                       : exchange_pass_on);
}

void api_show_fleet(Exchange *exchange)
{
    bulletin_ask(exchange->server->fleet, exchange, exchange_pass_on);
}

static void exchange_on_obeyed(void *data, const GError *error)
{
    Exchange *exchange = data;
    bulletin_expire(exchange->server->status);
    bulletin_expire(exchange->server->fleet);
    exchange_conclude(exchange, error);
}

static void *exchange_ask_here(void *data)
{
    const Exchange *exchange = data;
    return answer_here(exchange->reach->policy, exchange_verb(exchange), NULL);
}

/* A user who has no right to this host's agent cannot have started a run on it either. */
static void digest_add_here(json_t *digest, const Answer *here)
{
    json_array_extend(json_object_get(digest, "left"), json_object_get(here->reply, "left"));
    if (here->error && (here->hello || geteuid() == 0))
        digest_add_problem(digest, "the server's own host did not confirm", here->error);
}

/* The server's own runs may have left their agents before the halt came. */
static void reply_add_stopped(json_t *reply, const json_t *ids)
{
    json_t *stopped = json_object_get(reply, "stopped");
    for (size_t i = 0; i < json_array_size(ids); i++) {
        bool listed = false;
        for (size_t k = 0; k < json_array_size(stopped); k++)
            listed |= json_equal(json_array_get(stopped, k), json_array_get(ids, i));
        if (!listed)
            json_array_append(stopped, json_array_get(ids, i));
    }
}

/* For `halt` and `resume`. */
static json_t *latch_order(Exchange *exchange, GError **error)
{
    const Reach *reach = exchange->reach;
    const char *verb = exchange_verb(exchange);
    if (!reach_is_wide(reach))
        return host_request(reach->policy, verb, NULL, error);
    GThread *thread = reach->inventory ? g_thread_new("squall", exchange_ask_here, exchange) : NULL;
    json_t *digest = g_str_equal(verb, "halt") ? fleet_halt(reach) : fleet_resume(reach, error);
    g_autoptr(Answer) here = thread ? g_thread_join(thread) : NULL;
    if (digest && here)
        digest_add_here(digest, here);
    return digest;
}

/* `reply` holds the ids of the runs that were signalled, if any. */
static void latch_work(void *data, GError **error)
{
    Exchange *exchange = data;
    g_autoptr(json_t) signalled = g_steal_pointer(&exchange->reply);
    exchange->reply = reply_finish(latch_order(exchange, error), true);
    reply_add_stopped(exchange->reply, signalled);
}

void api_resume(Exchange *exchange)
{
    exchange->reach = &exchange->server->options->reach;
    exchange_work_alone(exchange, latch_work, exchange_on_obeyed);
}

void api_halt(Exchange *exchange)
{
    g_autofree char *cause = g_strconcat("halted by ", exchange->bearer.name, NULL);
    launcher_abort_all(exchange->server->launcher, cause);
    exchange->reply = launcher_list(exchange->server->launcher);
    exchange->reach = &exchange->server->options->reach;
    exchange_work_alone(exchange, latch_work, exchange_on_obeyed);
}

static json_t *run_stop(const Reach *reach, const char *run, GError **error)
{
    if (reach_is_wide(reach))
        return fleet_stop(reach, run, error);
    json_t *reply = host_request(reach->policy, "stop", run, error);
    if (reply && !json_object_get(reply, "run"))
        json_object_set_new(reply, "run", json_text(run));
    return reply;
}

/* For a run that took the signal so early, or so quickly, that no agent has it. */
static json_t *run_confirm_gone(const Reach *reach, const char *run, GError **error)
{
    static const char *const kept[] = {"asked", "answered", "unanswered", "left", "problems"};
    g_autoptr(json_t) status = status_fetch(reach, error);
    json_t *reply = status ? json_pack("{ss}", "run", run) : NULL;
    for (size_t i = 0; reply && i < G_N_ELEMENTS(kept); i++)
        json_object_set(reply, kept[i], json_object_get(status, kept[i]));
    return reply;
}

/* `reach` is set if the run is the server's own. */
static void stop_work(void *data, GError **error)
{
    Exchange *exchange = data;
    const Reach *reach = exchange->reach ? exchange->reach : &exchange->server->options->reach;
    g_autoptr(GError) failure = NULL;
    json_t *reply = run_stop(reach, exchange->subject, &failure);
    if (!reply && exchange->reach && error_code(failure) == ERROR_REFUSED)
        reply = run_confirm_gone(reach, exchange->subject, NULL);
    else if (!reply && !exchange->reach && reach->inventory)
        reply = run_stop(&(Reach){.policy = reach->policy}, exchange->subject, NULL);
    if (!reply)
        g_propagate_error(error, g_steal_pointer(&failure));
    exchange->reply = reply_finish(reply, true);
}

void api_stop_run(Exchange *exchange)
{
    g_autofree char *cause = g_strconcat("stopped by ", exchange->bearer.name, NULL);
    launcher_abort(exchange->server->launcher, exchange->subject, cause);
    exchange->reach = launcher_reach(exchange->server->launcher, exchange->subject);
    exchange_work_alone(exchange, stop_work, exchange_on_obeyed);
}

static void tell_work(void *data, GError **error)
{
    Exchange *exchange = data;
    const Reach *reach = exchange->reach ? exchange->reach : &exchange->server->options->reach;
    const Input *input = &exchange->input;
    const Telling telling = {exchange->subject, input->text ? "note" : exchange_verb(exchange),
                             exchange->bearer.name, input->text ? input->text : input->question};
    bool unknown = false;
    json_t *reply = fleet_tell(reach, &telling, &unknown, error);
    if (unknown && reach->inventory && !exchange->reach) {
        g_clear_error(error);
        reply = fleet_tell(&(Reach){.policy = reach->policy}, &telling, &unknown, error);
    }
    if (unknown && input->text) {
        g_clear_error(error);
        reply = telling_note_afterwards(&telling, error);
    }
    exchange->reply = reply_finish(reply, false);
}

void api_tell_run(Exchange *exchange)
{
    exchange->reach = launcher_reach(exchange->server->launcher, exchange->subject);
    exchange_work_alone(exchange, tell_work, exchange_on_obeyed);
}
