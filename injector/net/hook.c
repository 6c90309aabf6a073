#include "injector/net/hook.h"

#include "injector/net/stub.h"
#include "injector/net/tc.h"

/* The second name tells another agent that the last of Squall's filters takes the qdisc along. */
#define FILTER_NAME "squall"
#define FILTER_NAME_WITH_QDISC "squall+clsact"

#define LAST_PRIORITY 64

/* A device's filters, in both directions. */
typedef struct {
    GArray *filters[2];
} Survey;

static void survey_clear(Survey *survey)
{
    for (int ingress = 0; ingress < 2; ingress++)
        g_clear_pointer(&survey->filters[ingress], g_array_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Survey, survey_clear)

static int survey_read(Survey *survey, Netlink *netlink, int ifindex)
{
    int result = 0;
    for (int ingress = 0; ingress < 2 && result >= 0; ingress++) {
        survey->filters[ingress] = g_array_new(false, false, sizeof(Filter));
        result = filters_read(netlink, ifindex, ingress, survey->filters[ingress]);
    }
    return result;
}

/* A program's id is not reused while it is loaded, so a filter that has it is provably this one. */
static const Filter *survey_find(const Survey *survey, const json_t *record, bool ingress)
{
    json_int_t program =
        json_integer_value(json_array_get(json_object_get(record, "programs"), ingress));
    ARRAY_FOREACH (const Filter, filter, survey->filters[ingress])
        if (filter->program == program && g_str_has_prefix(filter->name, FILTER_NAME))
            return filter;
    return NULL;
}

static int filters_undo(Netlink *netlink, const json_t *record)
{
    int ifindex = (int)json_integer_value(json_object_get(record, "ifindex"));
    g_auto(Survey) survey = {0};
    int result = survey_read(&survey, netlink, ifindex);
    if (result < 0)
        return result;

    const Filter *ours[2] = {survey_find(&survey, record, false),
                             survey_find(&survey, record, true)};
    bool alone =
        survey.filters[0]->len == (ours[0] != NULL) && survey.filters[1]->len == (ours[1] != NULL);
    if (alone && json_is_true(json_object_get(record, "qdisc"))) {
        /* The kernel says "invalid" of a qdisc that is not there, or is of another kind. */
        result = clsact_remove(netlink, ifindex);
        return result == -NLE_INVAL && !ours[0] && !ours[1] ? 0 : result;
    }
    for (int ingress = 0; ingress < 2 && result >= 0; ingress++)
        if (ours[ingress])
            result = filter_remove(netlink, ifindex, ingress, ours[ingress]);
    return result;
}

static bool hook_undo(const json_t *record, GError **error)
{
    return netlink_undo(record, filters_undo, error);
}

const JournalKind hook_journal_kind = {"tc-filter", hook_undo};

/* Round robin, so that a packet still on a line does not meet a new device in its slot. */
static bool device_claim(Hook *hook, const Link *link, GError **error)
{
    Network *network = hook->network;
    for (unsigned tried = 0; tried < MAX_DEVICES; tried++) {
        network->last_device = (network->last_device + 1) % MAX_DEVICES;
        struct device *device = &network->shared->devices[network->last_device];
        if (device->ifindex)
            continue;
        *device = (struct device){.netns = hook->netns->cookie, .ifindex = (uint32_t)link->ifindex};
        memcpy(device->name, link->name, sizeof device->name);
        hook->slot = network->last_device;
        return true;
    }
    return raise_error(error, ERROR_REFUSED, "faults can cover at most %d devices at once",
                       MAX_DEVICES);
}

Hook *hook_new(Network *network, const Netns *netns, Netlink *netlink, const Link *link,
               GError **error)
{
    Hook draft = {network, netns, netlink, link->ifindex, .stubs = {-1, -1}, .tcx_links = {-1, -1}};
    if (!device_claim(&draft, link, error))
        return NULL;
    Hook *hook = g_memdup2(&draft, sizeof draft);
    g_strlcpy(hook->name, link->name, sizeof hook->name);
    hook->stubs[0] = stub_load(network, PLACE_EGRESS, hook->slot, error);
    if (hook->stubs[0] >= 0)
        hook->stubs[1] = stub_load(network, PLACE_INGRESS, hook->slot, error);
    if (hook->stubs[1] >= 0)
        return hook;
    hook_close(hook, NULL);
    return NULL;
}

static bool survey_has_squalls_qdisc(const Survey *survey)
{
    for (int ingress = 0; ingress < 2; ingress++)
        ARRAY_FOREACH (const Filter, filter, survey->filters[ingress])
            if (g_str_equal(filter->name, FILTER_NAME_WITH_QDISC))
                return true;
    return false;
}

static bool hook_journal(Hook *hook, bool with_qdisc, GError **error)
{
    g_autoptr(json_t) record =
        json_pack("{so si s[II] sb}", "netns", netns_record(hook->netns), "ifindex", hook->ifindex,
                  "programs", (json_int_t)stub_id(hook->stubs[0]),
                  (json_int_t)stub_id(hook->stubs[1]), "qdisc", with_qdisc);
    g_autofree char *what =
        g_strdup_printf("tc filters on %s in %s", hook->name, hook->netns->label);
    unsigned entry = journal_add(hook->network->journal, &hook_journal_kind, what, record, error);
    if (!entry)
        return false;
    if (hook->entry)
        journal_remove(hook->network->journal, hook->entry);
    hook->entry = entry;
    json_decref(hook->record);
    hook->record = g_steal_pointer(&record);
    return true;
}

/* Tries each priority up to `last`. */
static int hook_add_filter(Hook *hook, bool ingress, unsigned last)
{
    const char *name =
        json_is_true(json_object_get(hook->record, "qdisc")) ? FILTER_NAME_WITH_QDISC : FILTER_NAME;
    int result = -NLE_INVAL;
    for (unsigned priority = 1; priority <= last && result == -NLE_INVAL; priority++)
        result =
            filter_add(hook->netlink, hook->ifindex, ingress, priority, hook->stubs[ingress], name);
    return result;
}

typedef struct {
    Hook *hook;
    bool ingress;
    bool only_if_taken; /* by other tcx programs, which run before any filter */
} TcxAttempt;

static bool tcx_attach(void *context, G_GNUC_UNUSED GError **error)
{
    const TcxAttempt *attempt = context;
    Hook *hook = attempt->hook;
    if (!attempt->only_if_taken || tcx_count(hook->ifindex, attempt->ingress) > 0)
        hook->tcx_links[attempt->ingress] =
            tcx_add(hook->ifindex, attempt->ingress, hook->stubs[attempt->ingress]);
    return true;
}

static bool hook_try_tcx(Hook *hook, bool ingress, bool only_if_taken)
{
    TcxAttempt attempt = {hook, ingress, only_if_taken};
    return (hook->network->features & FEATURE_TCX) &&
           netns_enter(hook->netns, tcx_attach, &attempt, NULL) && hook->tcx_links[ingress] >= 0;
}

static bool gate_refuse(const char *device, const Netns *netns, GError **error)
{
    return raise_error(error, ERROR_REFUSED,
                       "%s in %s has an ingress qdisc, beside which this kernel takes no egress "
                       "filter: change it to clsact, or name other devices with 'device'",
                       device, netns->label);
}

bool hook_check(const Network *network, const Netns *netns, const Link *link, GError **error)
{
    return link->gate != GATE_OTHER || (network->features & FEATURE_TCX) ||
           gate_refuse(link->name, netns, error);
}

static bool hook_attach(Hook *hook, bool ingress, Gate gate, GError **error)
{
    if (hook_try_tcx(hook, ingress, gate != GATE_OTHER))
        return true;
    if (gate == GATE_OTHER)
        return gate_refuse(hook->name, hook->netns, error);
    int result = hook_add_filter(hook, ingress, 1);
    if (result == 0 || result == -NLE_NODEV || hook_try_tcx(hook, ingress, false))
        return true;
    hook->shadowed = true;
    return netlink_check(hook_add_filter(hook, ingress, LAST_PRIORITY), error,
                         "cannot add a tc filter to %s in %s", hook->name, hook->netns->label);
}

static bool hook_has_tcx(Hook *hook, bool ingress)
{
    if (hook->tcx_links[ingress] >= 0 && !tcx_is_attached(hook->tcx_links[ingress]))
        fd_clear(&hook->tcx_links[ingress]);
    return hook->tcx_links[ingress] >= 0;
}

static bool hook_open_gate(Hook *hook, Gate gate, const Survey *survey, GError **error)
{
    if (gate == GATE_OTHER || (gate == GATE_CLSACT && hook->record))
        return true;
    if (!hook_journal(hook, gate == GATE_NONE || survey_has_squalls_qdisc(survey), error))
        return false;
    int result = gate == GATE_NONE ? clsact_add(hook->netlink, hook->ifindex) : 0;
    return result == -NLE_EXIST || result == -NLE_NODEV ||
           netlink_check(result, error, "cannot add a clsact qdisc to %s in %s", hook->name,
                         hook->netns->label);
}

bool hook_ensure(Hook *hook, const Link *link, GError **error)
{
    hook->network->shared->devices[hook->slot].flags = link->flags;
    g_auto(Survey) survey = {0};
    if (link->gate == GATE_CLSACT &&
        !netlink_check(survey_read(&survey, hook->netlink, hook->ifindex), error,
                       "cannot list the tc filters of %s", hook->name))
        return false;

    bool missing[2];
    for (int ingress = 0; ingress < 2; ingress++)
        missing[ingress] =
            !hook_has_tcx(hook, ingress) && !survey_find(&survey, hook->record, ingress);
    if (!missing[0] && !missing[1])
        return true;
    return hook_open_gate(hook, link->gate, &survey, error) &&
           (!missing[0] || hook_attach(hook, false, link->gate, error)) &&
           (!missing[1] || hook_attach(hook, true, link->gate, error));
}

bool hook_close(Hook *hook, GError **error)
{
    bool removed =
        !hook->record ||
        netlink_check(netlink_unless_gone(filters_undo(hook->netlink, hook->record)), error,
                      "cannot remove the tc filters on %s in %s", hook->name, hook->netns->label);
    if (removed && hook->entry)
        journal_remove(hook->network->journal, hook->entry);

    /* A stub that is left behind keeps its slot, as a nameless port, which no rule strikes. */
    struct device *device = &hook->network->shared->devices[hook->slot];
    *device = removed ? (struct device){0}
                      : (struct device){.ifindex = device->ifindex, .flags = DEVICE_PORT};
    for (int ingress = 0; ingress < 2; ingress++) {
        fd_clear(&hook->tcx_links[ingress]);
        fd_clear(&hook->stubs[ingress]);
    }
    json_decref(hook->record);
    g_free(hook);
    return removed;
}
