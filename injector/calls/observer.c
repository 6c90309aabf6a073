#include "injector/calls/observer.h"

#include "common/calls.h"
#include "injector/calls/dialogues.h"
#include "injector/calls/feed.h"
#include "injector/discovery/canvass.h"
#include "injector/net/owners.h"
#include "injector/net/traffic.h"

struct Observer {
    Injector *injector;
    CallScope scope;
    Traffic traffic; /* borrows the scope's peers */
    atomic_uint processes;
    bool surveying;

    /* The worker's. */
    GPtrArray *no_policies; /* they protect from harm, and watching does none */
    Selector *selector;
    Hostnames *hostnames;
    Network *network; /* set while it uses WATCH_OWNERS */
    Rule *rule;
    Owners *owners;
    Canvass *canvass; /* which then has the feed to itself */

    /* The loop's, once it has started. */
    Feed *feed;
    Dialogues *dialogues;
    Instant origin;
    uint64_t lost;
    Instant gap_end; /* when a loss was last noticed, until all before that has been read */
};

void observer_free(Observer *observer)
{
    g_clear_pointer(&observer->canvass, canvass_free);
    g_clear_pointer(&observer->feed, feed_free);
    g_clear_pointer(&observer->dialogues, dialogues_free);
    g_clear_pointer(&observer->hostnames, hostnames_free);
    g_clear_pointer(&observer->owners, owners_free);
    g_clear_pointer(&observer->rule, rule_free);
    if (observer->network)
        network_unwatch(observer->network, WATCH_OWNERS);
    target_selector_free(observer->selector);
    g_ptr_array_unref(observer->no_policies);
    params_clear(call_scope_params, &observer->scope);
    g_free(observer);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Observer, observer_free)

static Observer *observer_load(Injector *injector, const Param *params, const json_t *scope,
                               GError **error)
{
    g_autoptr(Observer) observer = g_new0(Observer, 1);
    observer->injector = injector;
    observer->no_policies = g_ptr_array_new();
    g_autoptr(Node) map = node_from_json(scope);
    if (!params_load(map, params, &observer->scope, error))
        return NULL;
    observer->traffic.peers = observer->scope.peers;
    observer->selector = selector_new(&observer->scope.target, observer->no_policies);
    return g_steal_pointer(&observer);
}

Observer *observer_new(Injector *injector, const json_t *scope, GError **error)
{
    g_autoptr(Observer) observer = observer_load(injector, call_scope_params, scope, error);
    return observer && call_scope_check(&observer->scope, error) ? g_steal_pointer(&observer)
                                                                 : NULL;
}

Observer *observer_new_survey(Injector *injector, const json_t *target, GError **error)
{
    const Param params[] = {call_scope_params[0], {0}};
    g_autoptr(json_t) scope = json_pack("{sO*}", "target", target);
    Observer *observer = observer_load(injector, params, scope, error);
    if (observer)
        observer->surveying = true;
    return observer;
}

static bool observer_catch_up(Observer *observer, const Selection *selection, GError **error)
{
    bool changed = false;
    observer->processes = selection->processes->len;
    if (!owners_follow(observer->owners, selection, &changed, error) ||
        !traffic_follow_names(&observer->traffic, observer->hostnames, selection, observer->rule,
                              &changed, error))
        return false;
    if (changed)
        network_touch(observer->network);
    return true;
}

/* The hooks come before the rule, so that they see each socket that is newer than it. The rule has
 * no share of flows, so the classifier passes it by. */
static bool observer_place(Observer *observer, Network *network, const Selection *selection,
                           struct rule *draft, GError **error)
{
    if (!network_watch(network, WATCH_OWNERS, error))
        return false;
    observer->network = network;
    observer->origin = clock_now();
    observer->dialogues = dialogues_new(observer->origin);
    observer->feed = feed_new(network, selection_is_namespace(selection), observer->surveying,
                              (uint16_t)observer->scope.port, error);
    if (!observer->feed)
        return false;

    /* Even a namespace's open sockets are labelled, as their packets do not say where they are. */
    draft->flags |= RULE_OWNED;
    traffic_describe(&observer->traffic, draft);
    observer->rule = rule_new(network, draft, error);
    if (!observer->rule)
        return false;
    observer->owners = owners_new(observer->rule);
    if (!traffic_add_clauses(&observer->traffic, observer->rule, error) ||
        !observer_catch_up(observer, selection, error))
        return false;
    if (observer->surveying) {
        observer->canvass = canvass_new(observer->feed, selection, error);
        if (!observer->canvass)
            return false;
    }
    feed_aim(observer->feed, observer->rule->slot);
    network_touch(network);
    return true;
}

bool observer_start(Observer *observer, bool dry_run, GError **error)
{
    g_autoptr(Selection) selection = selector_resolve(observer->selector, error);
    if (!selection)
        return false;
    if (selection->empty)
        return raise_error(error, ERROR_REFUSED, "%s", selection->empty);
    Network *network = network_get(observer->injector, error);
    struct rule draft = {0};
    if (!network || !owners_describe(network, &observer->scope.target, selection, &draft, error) ||
        !traffic_resolve(&observer->traffic, selection, &observer->hostnames, error))
        return false;
    return dry_run || (observer_place(observer, network, selection, &draft, error) &&
                       observer_follow(observer, error));
}

bool observer_follow(Observer *observer, GError **error)
{
    g_autoptr(Selection) selection = selector_resolve(observer->selector, error);
    if (selection && observer->canvass)
        canvass_follow(observer->canvass, selection);
    return selection && observer_catch_up(observer, selection, error);
}

json_t *observer_findings(Observer *observer, GError **error)
{
    if (!observer->canvass) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "the discovery could not start");
        return NULL;
    }
    g_autoptr(Selection) selection = selector_resolve(observer->selector, error);
    return selection ? canvass_report(observer->canvass, &observer->scope.target, selection, error)
                     : NULL;
}

json_t *observer_report(Observer *observer)
{
    Instant complete = clock_now() - SETTLING;
    g_autoptr(GArray) sightings = feed_read(observer->feed, &complete);
    ARRAY_FOREACH (const struct sighting, sighting, sightings)
        dialogues_take(observer->dialogues, sighting);

    struct burst_totals totals = feed_totals(observer->feed);
    if (totals.lost != observer->lost)
        observer->gap_end = clock_now();
    observer->lost = totals.lost;
    const char *gap = observer->gap_end ? "the calls came faster than the agent read them" : NULL;
    if (gap && complete >= observer->gap_end) {
        dialogues_forget(observer->dialogues, complete);
        observer->gap_end = 0;
    }
    json_t *events = dialogues_report(observer->dialogues, complete);
    return json_pack("{sI sI so sI sI sI si ss*}", "now",
                     (json_int_t)((clock_now() - observer->origin) / MICROSECOND), "complete",
                     (json_int_t)(MAX(0, complete - observer->origin) / MICROSECOND), "events",
                     events, "served", (json_int_t)totals.served, "other", (json_int_t)totals.other,
                     "overlaps", (json_int_t)dialogues_overlaps(observer->dialogues), "processes",
                     (int)observer->processes, "gap", gap);
}
