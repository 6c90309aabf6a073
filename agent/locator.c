#include "agent/locator.h"

#include "common/protocol.h"
#include "injector/targets/selection.h"

#define MAX_LOCATORS 1024

/* Lasts as long as its run, so that what is slow to look up is remembered. */
struct Locator {
    Target target;
    GPtrArray *no_policies; /* to look at a protected process does it no harm */
    Selector *selector;
};

typedef struct {
    AgentRun *run;
    Locator *locator;
    Request *request;
    json_t *answer;
} Inquiry;

static const Param locator_params[] = {
    {"target", &param_target, offsetof(Locator, target), .flags = PARAM_REQUIRED},
    {0},
};

static void locator_free(void *data)
{
    Locator *locator = data;
    g_clear_pointer(&locator->selector, target_selector_free);
    g_ptr_array_unref(locator->no_policies);
    params_clear(locator_params, locator);
    g_free(locator);
}

Locator *locator_new(json_t *target, GError **error)
{
    g_autoptr(Node) map = node_new_map();
    node_set(map, "target", node_from_json(target));
    Locator *locator = g_new0(Locator, 1);
    locator->no_policies = g_ptr_array_new();
    if (!params_load(map, locator_params, locator, error)) {
        locator_free(locator);
        return NULL;
    }
    locator->selector = selector_new(&locator->target, locator->no_policies);
    return locator;
}

static bool process_is_foreign(void *context G_GNUC_UNUSED, const Process *process)
{
    return !g_str_equal(process->name, "squall");
}

static json_t *netns_describe(const char *path, ino_t inode)
{
    return json_pack("{so sI}", "path", json_text(path), "inode", (json_int_t)inode);
}

static json_t *selection_describe_netns(const Selection *selection)
{
    if (selection->empty)
        return json_pack("{so}", "absent", json_text(selection->empty));
    if (selection->netns)
        return netns_describe(selection->netns->path, selection->netns->inode);
    const Process *first = NULL;
    ARRAY_FOREACH (const Process, process, selection->processes) {
        if (first && process->netns && process->netns != first->netns)
            return json_pack("{ss}", "absent", "the target spans several network namespaces");
        if (!first && process->netns)
            first = process;
    }
    if (!first)
        return json_pack("{ss}", "absent", "the target has no process");
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", first->pid);
    return netns_describe(path, first->netns);
}

json_t *locator_look(Locator *locator, GError **error)
{
    g_autoptr(Selection) selection = selector_resolve(locator->selector, error);
    if (!selection)
        return NULL;
    processes_keep(selection->processes, process_is_foreign, NULL);
    return json_pack("{si so}", "processes", (int)selection->processes->len, "netns",
                     selection_describe_netns(selection));
}

static void inquiry_run(void *context, GError **error)
{
    Inquiry *inquiry = context;
    inquiry->answer = locator_look(inquiry->locator, error);
}

static void inquiry_finish(void *context, const GError *error)
{
    g_autofree Inquiry *inquiry = context;
    request_answer(inquiry->request, inquiry->answer, error);
    agent_run_unref(inquiry->run);
}

static Locator *locator_require(AgentRun *run, const json_t *message, GError **error)
{
    json_int_t probe = message_integer(message, "probe");
    json_t *target = json_object_get(message, "target");
    if (!target || !json_is_integer(json_object_get(message, "probe")) || probe < 0 ||
        probe >= MAX_LOCATORS) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID,
                    "'probe' is an integer below %d, and 'target' a target", MAX_LOCATORS);
        return NULL;
    }
    if (!run->locators)
        run->locators = g_hash_table_new_full(NULL, NULL, NULL, locator_free);
    Locator *locator = g_hash_table_lookup(run->locators, GINT_TO_POINTER(probe));
    if (!locator && (locator = locator_new(target, error)))
        g_hash_table_insert(run->locators, GINT_TO_POINTER(probe), locator);
    return locator;
}

/* Not on the injector's worker: a probe must get its answers while a fault is being prepared. */
void locator_serve(AgentRun *run, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    Locator *locator = locator_require(run, message, &error);
    if (!locator) {
        request_answer(request, NULL, error);
        return;
    }
    Inquiry *inquiry = g_new(Inquiry, 1);
    *inquiry = (Inquiry){agent_run_ref(run), locator, request, NULL};
    worker_submit_spare(run->site->disk, inquiry_run, inquiry_finish, inquiry);
}
