#include "tests/unit/agent/mock.h"

#include <fcntl.h>

#include "common/protocol.h"
#include "injector/fault.h"

FaultSpec *__real_fault_spec_load(const Node *step, const Binding *others, GError **error);
FaultSpec *__wrap_fault_spec_load(const Node *step, const Binding *others, GError **error);
json_t *__wrap_injector_recover(Journal *journal);
void __wrap_injector_warm(Injector *injector);
void __wrap_injector_rest(Injector *injector);

json_t *mock_spec(const char *marker, const char *lasts)
{
    return json_pack("{ss s{si} ss ss ss}", "fault", "process.kill", "target", "pid", getpid(),
                     "signal", "CONT", "mock", marker, "lasts", lasts);
}

static bool order_stands(const char *order, const char *call)
{
    g_autofree char *path = g_strdup_printf("%s/%s-%s", state_directory(), order, call);
    return access(path, F_OK) == 0;
}

static bool mock_call(const char *call, GError **error)
{
    g_autofree char *path = g_build_filename(state_directory(), "calls", NULL);
    auto_fd calls = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    dprintf(calls, "%s ", call);
    while (order_stands("hold", call))
        g_usleep(2000);
    return !order_stands("fail", call) || raise_error(error, ERROR_FAILED, "%s failed", call);
}

static bool marker_remove(const json_t *record, GError **error)
{
    g_autofree char *path = g_build_filename(state_directory(), message_text(record, "mock"), NULL);
    if (!mock_call("revert", error))
        return false;
    unlink(path);
    return true;
}

static const JournalKind marker_kind = {"marker", marker_remove};

static bool mock_plan(Fault *fault G_GNUC_UNUSED, const Selection *selection G_GNUC_UNUSED,
                      json_t *plan G_GNUC_UNUSED, GError **error)
{
    return mock_call("plan", error);
}

static bool mock_prepare(Fault *fault, const Selection *selection G_GNUC_UNUSED, GError **error)
{
    const json_t *record = fault->spec->json;
    const char *marker = message_text(record, "mock");
    g_autofree char *path = g_build_filename(state_directory(), marker, NULL);
    unsigned entry = journal_add(fault->injector->journal, &marker_kind, marker, record, error);
    fault->state = GUINT_TO_POINTER(entry);
    return entry && g_file_set_contents(path, "", 0, error) && mock_call("prepare", error);
}

static bool mock_apply(Fault *fault G_GNUC_UNUSED, const FaultLevel *level G_GNUC_UNUSED,
                       GError **error)
{
    return mock_call("apply", error);
}

static bool mock_follow(Fault *fault G_GNUC_UNUSED, const Selection *selection G_GNUC_UNUSED,
                        GError **error)
{
    return mock_call("follow", error);
}

static void mock_stop(Fault *fault G_GNUC_UNUSED)
{
    mock_call("stop", NULL);
}

static void mock_count(Fault *fault G_GNUC_UNUSED, FaultCounters *counters)
{
    counters->matched = 2;
    counters->affected = 1;
}

static bool mock_revert(Fault *fault, GError **error)
{
    if (!marker_remove(fault->spec->json, error))
        return false;
    journal_remove(fault->injector->journal, GPOINTER_TO_UINT(fault->state));
    return true;
}

static const FaultMethods mock_methods = {
    .plan = mock_plan,
    .prepare = mock_prepare,
    .apply = mock_apply,
    .follow = mock_follow,
    .stop = mock_stop,
    .count = mock_count,
    .revert = mock_revert,
};

static const Param no_params[] = {{0}};
static const FaultKind mock_kind = {.name = "mock", .params = no_params, .methods = &mock_methods};

typedef struct {
    char *marker;
    Duration lasts;
} MockKeys;

static const Param mock_keys[] = {
    {.name = "mock", .type = &param_text, .offset = offsetof(MockKeys, marker)},
    {.name = "lasts", .type = &param_duration, .offset = offsetof(MockKeys, lasts)},
    {0},
};

FaultSpec *__wrap_fault_spec_load(const Node *step, const Binding *others G_GNUC_UNUSED,
                                  GError **error)
{
    MockKeys keys = {0};
    FaultSpec *spec = __real_fault_spec_load(step, &(Binding){mock_keys, &keys}, error);
    if (spec && keys.marker) {
        spec->kind = &mock_kind;
        spec->duration = keys.lasts;
        json_object_set_new(spec->json, "mock", json_string(keys.marker));
    }
    params_clear(mock_keys, &keys);
    return spec;
}

json_t *__wrap_injector_recover(Journal *journal)
{
    return journal_replay(journal, (const JournalKind *[]){&marker_kind, NULL});
}

void __wrap_injector_warm(Injector *injector G_GNUC_UNUSED)
{
    mock_call("warm", NULL);
}

void __wrap_injector_rest(Injector *injector G_GNUC_UNUSED)
{
    mock_call("rest", NULL);
}
