/* The routes about the folder's experiments. */
#include "common/protocol.h"
#include "controller/model/model.h"
#include "controller/serve/api.h"
#include "controller/serve/overrides.h"

/* After its first line a `problem` quotes the file, which is for operators. */
static void problems_censor(json_t *entries, Role role)
{
    for (size_t i = 0; role < ROLE_OPERATOR && i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);
        const char *problem = message_text(entry, "problem");
        if (*problem)
            json_object_set_new(entry, "problem", json_stringn(problem, strcspn(problem, "\n")));
    }
}

static json_t *shelved_describe(const Shelved *item, const Exchange *exchange)
{
    const Experiment *experiment = item->experiment;
    bool shows_vars = experiment && exchange->bearer.role == ROLE_OPERATOR;
    return json_pack(
        "{so? so so so so? sb}", "name", experiment ? json_text(experiment->name) : NULL, "file",
        json_text(item->file), "description",
        json_text(experiment && experiment->description ? experiment->description : ""), "vars",
        shows_vars ? overrides_describe(experiment) : json_object(), "problem",
        item->problem ? json_text(item->problem) : NULL, "running",
        experiment && launcher_is_running(exchange->server->launcher, experiment->name));
}

void api_list_experiments(Exchange *exchange)
{
    json_t *experiments = json_array();
    const GPtrArray *items = shelf_items(exchange->server->shelf);
    PTR_ARRAY_FOREACH (const Shelved, item, items)
        json_array_append_new(experiments, shelved_describe(item, exchange));
    problems_censor(experiments, exchange->bearer.role);
    exchange_answer(exchange, STATUS_OK, json_pack("{so}", "experiments", experiments));
}

static GStrv sets_read(const Node *set, GError **error)
{
    g_autoptr(GStrvBuilder) sets = g_strv_builder_new();
    if (set && set->kind != NODE_MAP) {
        node_set_error(error, set, "expected an object of names and values");
        return NULL;
    }
    PTR_ARRAY_FOREACH (const Node, value, set ? set->children : NULL) {
        if (value->kind != NODE_SCALAR || strchr(value->key->text, '=')) {
            node_set_error(error, value, "expected a variable's name, and one value");
            return NULL;
        }
        g_autofree char *pair = g_strconcat(value->key->text, "=", value->text, NULL);
        g_strv_builder_add(sets, pair);
    }
    return g_strv_builder_end(sets);
}

static void server_on_run_ended(void *server, const char *id, const char *verdict)
{
    server_log(server, "run %s has ended: %s", id, verdict);
}

static void exchange_launch(Exchange *exchange, const Shelved *item, const char *const *sets)
{
    Server *server = exchange->server;
    g_autoptr(GError) error = NULL;
    const RunOrder order = {item, exchange->bearer.name, "api", sets, server_on_run_ended, server};
    g_autofree char *id = launcher_start(server->launcher, &order, &error);
    if (!id) {
        exchange_fail_by(exchange, error, STATUS_REFUSED);
        return;
    }
    server_log(server, "run %s of %s has started", id, experiment_name(item->experiment));
    g_autofree char *place = g_strconcat(exchange->route->path, "/", id, NULL);
    exchange_set_header(exchange, "Location", place);
    exchange_answer(exchange, STATUS_ACCEPTED, json_pack("{ss}", "id", id));
}

void api_start_run(Exchange *exchange)
{
    const Server *server = exchange->server;
    g_autoptr(GError) error = NULL;
    const Shelved *item = shelf_find(server->shelf, exchange->input.experiment, &error);
    g_auto(GStrv) sets = item ? sets_read(exchange->input.set, &error) : NULL;
    if (server->stopping)
        exchange_fail(exchange, STATUS_BUSY, "the server is stopping");
    else if (!sets)
        exchange_fail_by(exchange, error, STATUS_NOT_FOUND);
    else if (*sets && !overrides_check(item->experiment, (const char *const *)sets,
                                       server->options->any_set, &error))
        exchange_fail_by(exchange, error, STATUS_FORBIDDEN);
    else
        exchange_launch(exchange, item, (const char *const *)sets);
}

void api_list_schedules(Exchange *exchange)
{
    json_t *reply = scheduler_describe(exchange->server->scheduler);
    problems_censor(json_object_get(reply, "schedules"), exchange->bearer.role);
    exchange_answer(exchange, STATUS_OK, reply);
}

void api_resume_schedule(Exchange *exchange)
{
    if (exchange->server->stopping) {
        exchange_fail(exchange, STATUS_BUSY, "the server is stopping");
        return;
    }
    exchange->reply = json_pack("{so}", "name", json_text(exchange->subject));
    scheduler_resume(exchange->server->scheduler, exchange->subject, exchange_conclude, exchange);
}
