/* The `process` probe: each request waits for the agent's next count of a target's processes. */
#include "common/text.h"
#include "probes/methods.h"

typedef struct {
    GQueue waiting; /* Request */
    Event *answered;
    int64_t processes;
    char *excuse; /* if the agent could not count them */
} Census;

static Node *target_spell_out(const Node *node)
{
    if (node->kind != NODE_SCALAR || node_is_empty(node) || g_str_equal(node->text, "everything"))
        return node_copy(node);
    Node *map = node_new_map();
    node_set(map, "process", node_copy(node));
    return map;
}

static bool subject_parse(const Param *param, const Node *node, void *value, GError **error)
{
    g_autoptr(Node) target = target_spell_out(node);
    return param_target.parse(param, target, value, error);
}

static char *subject_format(const Param *param, const void *value)
{
    return param_target.format(param, value);
}

static void subject_clear(const Param *param, void *value)
{
    param_target.clear(param, value);
}

static const ParamType param_subject = {"NAME|TARGET", sizeof(Target), subject_parse,
                                        subject_format, subject_clear};

static const Param params[] = {
    {"process", &param_subject, 0, "a process's name, or any target", .flags = PARAM_REQUIRED},
    {0},
};

static json_t *census_target(const Node *map)
{
    g_autoptr(Node) target = target_spell_out(node_get(map, "process"));
    return node_to_json(target);
}

static void census_on_answered(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short events,
                               void *data)
{
    Census *census = data;
    for (Request *request; (request = g_queue_pop_head(&census->waiting));) {
        if (census->processes < 0) {
            request_finish(request, SAMPLE_MISSING, census->excuse);
            continue;
        }
        request_note_value(request, (double)census->processes);
        if (census->processes > 0)
            request_note_reply(request);
        request_finish(request, census->processes > 0 ? SAMPLE_OK : SAMPLE_FAILED,
                       census->processes > 0 ? NULL : "no process");
    }
}

static void census_located(void *state, const Whereabouts *whereabouts)
{
    Census *census = state;
    census->processes = whereabouts->processes;
    g_free(census->excuse);
    census->excuse = text_printable(whereabouts->absent ?: "", -1);
    if (census->waiting.head)
        event_active(census->answered, EV_TIMEOUT, 0);
}

static void *census_open(Loop *loop, G_GNUC_UNUSED const ProbeSpec *spec,
                         G_GNUC_UNUSED GError **error)
{
    Census *census = g_new0(Census, 1);
    census->answered = evtimer_new(loop, census_on_answered, census);
    return census;
}

static void *census_begin(void *state, Request *request, G_GNUC_UNUSED const char **obstacle)
{
    g_queue_push_tail(&((Census *)state)->waiting, request);
    return request;
}

static void census_cancel(void *state, void *work)
{
    g_queue_remove(&((Census *)state)->waiting, work);
}

static void census_close(void *state)
{
    Census *census = state;
    event_free(census->answered);
    g_free(census->excuse);
    g_free(census);
}

static const ProbeMethods census_methods = {census_open, census_begin, census_cancel, census_close};

const ProbeKind probe_process = {
    .name = "process",
    .summary = "counts the live processes of a target",
    .params = params,
    .settings_size = sizeof(Target),
    .measures = MEASURES_REQUESTS | MEASURES_VALUE,
    .offline = true,
    .silence = "the agent did not answer",
    .target = census_target,
    .located = census_located,
    .methods = &census_methods,
};
