#include "injector/net/filters.h"

#include "common/protocol.h"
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

static bool filter_is_squalls(const Filter *filter)
{
    return g_str_has_prefix(filter->name, FILTER_NAME);
}

/* A program's id is not reused while it is loaded, so a filter that has it is provably this one. */
static bool filter_is_recorded(const Filter *filter, const json_t *record, bool ingress)
{
    const json_t *program = json_array_get(json_object_get(record, "programs"), ingress);
    return filter->program == json_integer_value(program) && filter_is_squalls(filter);
}

static const Filter *survey_find(const Survey *survey, const json_t *record, bool ingress)
{
    ARRAY_FOREACH (const Filter, filter, survey->filters[ingress])
        if (filter_is_recorded(filter, record, ingress))
            return filter;
    return NULL;
}

/* A qdisc bears no mark of its own. Without a filter to vouch for it, the name is what shows that
 * the device's index has not gone to another. */
static bool survey_has_recorded_qdisc(const Survey *survey, const json_t *record,
                                      const char *device)
{
    return json_is_true(json_object_get(record, "qdisc")) &&
           (survey_find(survey, record, false) || survey_find(survey, record, true) ||
            g_strcmp0(message_text(record, "device"), device) == 0);
}

/* The filters go first, so that the device stands still for as short a time as can be. */
static int filters_remove(Netlink *netlink, const json_t *record)
{
    int ifindex = (int)message_integer(record, "ifindex");
    g_auto(Survey) survey = {0};
    int result = survey_read(&survey, netlink, ifindex);
    bool shared = false;
    for (int ingress = 0; ingress < 2; ingress++) {
        ARRAY_FOREACH (const Filter, filter, survey.filters[ingress]) {
            if (!filter_is_recorded(filter, record, ingress))
                shared = true;
            else if (result >= 0)
                result = filter_remove(netlink, ifindex, ingress, filter);
        }
    }
    g_autofree char *device = NULL;
    if (result >= 0)
        result = link_read_name(netlink, ifindex, &device);
    if (result < 0 || shared || !survey_has_recorded_qdisc(&survey, record, device))
        return result;
    /* The kernel says "invalid" of a qdisc that is not there, or is of another kind. */
    result = clsact_remove(netlink, ifindex);
    return result == -NLE_INVAL ? 0 : result;
}

static bool filters_undo(const json_t *record, GError **error)
{
    return netlink_undo(record, filters_remove, error);
}

const JournalKind filters_journal_kind = {"tc-filter", filters_undo};

bool filters_check(const Netns *netns, const Link *link, GError **error)
{
    return link->gate != GATE_OTHER ||
           raise_error(error, ERROR_REFUSED,
                       "%s in %s has an ingress qdisc, beside which this kernel takes no egress "
                       "filter: change it to clsact, or name other devices with 'device'",
                       link->name, netns->label);
}

static bool survey_has_squalls_qdisc(const Survey *survey)
{
    for (int ingress = 0; ingress < 2; ingress++)
        ARRAY_FOREACH (const Filter, filter, survey->filters[ingress])
            if (g_str_equal(filter->name, FILTER_NAME_WITH_QDISC))
                return true;
    return false;
}

static bool filters_journal(Filters *filters, const Link *link, const int stubs[2], bool with_qdisc,
                            GError **error)
{
    g_autoptr(json_t) record = json_pack(
        "{so si so s[II] sb}", "netns", netns_record(filters->netns), "ifindex", link->ifindex,
        "device", json_text(link->name), "programs", (json_int_t)stub_id(stubs[0]),
        (json_int_t)stub_id(stubs[1]), "qdisc", with_qdisc);
    if (!filters->what)
        filters->what =
            g_strdup_printf("tc filters on %s in %s", link->name, filters->netns->label);
    unsigned entry =
        journal_add(filters->journal, &filters_journal_kind, filters->what, record, error);
    if (!entry)
        return false;
    if (filters->entry)
        journal_remove(filters->journal, filters->entry);
    filters->entry = entry;
    json_decref(filters->record);
    filters->record = g_steal_pointer(&record);
    return true;
}

/* At the first priority that no other kind of filter has. */
static int filters_add(Filters *filters, int ifindex, bool ingress, int stub)
{
    bool with_qdisc = json_is_true(json_object_get(filters->record, "qdisc"));
    int result = -NLE_INVAL;
    for (unsigned priority = 1; priority <= LAST_PRIORITY && result == -NLE_INVAL; priority++) {
        filters->shadowed |= priority > 1;
        result = filter_add(filters->netlink, ifindex, ingress, priority, stub,
                            with_qdisc ? FILTER_NAME_WITH_QDISC : FILTER_NAME);
    }
    return result;
}

/* A later BPF filter goes in front of those of its priority. It would see a packet again as that
 * comes off a line, or keep it from the stub altogether. */
static bool survey_shows_overtaking(const Survey *survey, const Filter *ours, bool ingress)
{
    ARRAY_FOREACH (const Filter, filter, survey->filters[ingress])
        if (filter < ours && filter->info == ours->info && !filter_is_squalls(filter))
            return true;
    return false;
}

static int filters_place(Filters *filters, const Survey *survey, int ifindex, bool ingress,
                         int stub)
{
    const Filter *ours = survey_find(survey, filters->record, ingress);
    if (ours && !survey_shows_overtaking(survey, ours, ingress))
        return 0;
    int result = filters_add(filters, ifindex, ingress, stub);
    return result < 0 || !ours
               ? result
               : netlink_unless_gone(filter_remove(filters->netlink, ifindex, ingress, ours));
}

bool filters_ensure(Filters *filters, const Link *link, const int stubs[2], GError **error)
{
    g_auto(Survey) survey = {0};
    if (!filters_check(filters->netns, link, error) ||
        !netlink_check(survey_read(&survey, filters->netlink, link->ifindex), error,
                       "cannot list the tc filters of %s", link->name))
        return false;
    bool gated = link->gate == GATE_CLSACT;
    bool with_qdisc = !gated || survey_has_squalls_qdisc(&survey) ||
                      survey_has_recorded_qdisc(&survey, filters->record, link->name);
    bool recorded = filters->record &&
                    g_str_equal(message_text(filters->record, "device"), link->name) &&
                    json_is_true(json_object_get(filters->record, "qdisc")) == with_qdisc;
    if (!recorded && !filters_journal(filters, link, stubs, with_qdisc, error))
        return false;

    int result = gated ? 0 : clsact_add(filters->netlink, link->ifindex);
    for (int ingress = 0; ingress < 2 && (result >= 0 || result == -NLE_EXIST); ingress++)
        result = filters_place(filters, &survey, link->ifindex, ingress, stubs[ingress]);
    return result == -NLE_NODEV || netlink_check(result, error, "cannot add %s", filters->what);
}

bool filters_close(Filters *filters, GError **error)
{
    bool removed =
        !filters->entry ||
        netlink_check(netlink_unless_gone(filters_remove(filters->netlink, filters->record)), error,
                      "cannot remove the %s", filters->what);
    if (removed && filters->entry)
        journal_remove(filters->journal, filters->entry);
    json_decref(filters->record);
    g_free(filters->what);
    *filters = (Filters){0};
    return removed;
}
