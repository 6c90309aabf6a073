/* In the record, `claims` maps a run to {name, longest_s, hosts}, and `hosts` maps a name to the
 * time at which that host was first found silent, or to null. */
#include "controller/fleet/holdings.h"

#include "common/protocol.h"

/* Beyond the longest fault: for a slow revert, and for controllers whose clocks differ. */
#define SILENCE_MARGIN_SECONDS 300

static const json_t *status_runs(const Census *census, const Host *host)
{
    return json_object_get(census->statuses[host->index], "runs");
}

static bool runs_include(const json_t *runs, const char *run)
{
    for (size_t i = 0; i < json_array_size(runs); i++)
        if (g_str_equal(message_text(json_array_get(runs, i), "run"), run))
            return true;
    return false;
}

static int64_t claim_lapse(const json_t *claim, const json_t *silent_since)
{
    return json_integer_value(silent_since) + message_integer(claim, "longest_s") +
           SILENCE_MARGIN_SECONDS;
}

/* Brings one host of a claim up to date, and says whether it is still held. */
static bool claim_review(json_t *claim, const char *run, const char *name,
                         const Reckoning *reckoning)
{
    const Census *census = reckoning->census;
    const Host *host = g_hash_table_lookup(census->roster->by_name, name);
    json_t *hosts = json_object_get(claim, "hosts");
    if (!host)
        return false;
    if (census->statuses[host->index]) {
        json_object_set_new(hosts, name, json_null());
        return runs_include(status_runs(census, host), run);
    }
    if (!json_is_integer(json_object_get(hosts, name)))
        json_object_set_new(hosts, name, json_integer(reckoning->now));
    return reckoning->now < claim_lapse(claim, json_object_get(hosts, name));
}

void claims_prune(json_t *claims, const Reckoning *reckoning)
{
    const json_t *earlier = json_object_get(reckoning->earlier, "claims");
    const char *run, *name;
    json_t *claim, *since;
    void *next_claim, *next_host;
    json_object_foreach_safe (claims, next_claim, run, claim) {
        /* The census may be older than any other entry, and so says nothing of it. */
        const json_t *known = json_object_get(json_object_get(earlier, run), "hosts");
        json_t *hosts = json_object_get(claim, "hosts");
        json_object_foreach_safe (hosts, next_host, name, since)
            if (json_object_get(known, name) && !claim_review(claim, run, name, reckoning))
                json_object_del(hosts, name);
        if (json_object_size(hosts) == 0)
            json_object_del(claims, run);
    }
}

void holdings_strike(Holdings *holdings, const Host *host)
{
    holdings->hosts += !holdings->struck[host->index];
    holdings->struck[host->index] = true;
}

static void holder_free(void *data)
{
    Holder *holder = data;
    g_ptr_array_unref(holder->hosts);
    g_free(holder);
}

static Holder *holdings_hold(Holdings *holdings, GHashTable *by_run, const char *run,
                             const json_t *entry, const Host *host)
{
    Holder *holder = g_hash_table_lookup(by_run, run);
    if (!holder) {
        holder = g_new(Holder, 1);
        *holder =
            (Holder){.run = run, .name = message_text(entry, "name"), .hosts = g_ptr_array_new()};
        g_hash_table_insert(by_run, (void *)run, holder);
        g_ptr_array_add(holdings->holders, holder);
    }
    g_ptr_array_add(holder->hosts, (void *)host);
    holdings_strike(holdings, host);
    return holder;
}

static void holdings_add_claim(Holdings *holdings, GHashTable *by_run, const char *run,
                               const json_t *claim)
{
    json_t *hosts = json_object_get(claim, "hosts");
    const char *name;
    json_t *since;
    json_object_foreach (hosts, name, since) {
        const Host *host = g_hash_table_lookup(holdings->reckoning->census->roster->by_name, name);
        Holder *holder = host ? holdings_hold(holdings, by_run, run, claim, host) : NULL;
        if (holder && json_is_integer(since)) {
            holder->silent++;
            holder->lapses = MAX(holder->lapses, claim_lapse(claim, since));
        }
    }
}

/* A run of this store that has no claim is waiting for one, and must not keep its rivals out. But
 * if it has faults in place, then its claim has lapsed or was lost with the record. */
static bool entry_counts(const json_t *entry, const char *store)
{
    if (json_array_size(json_object_get(entry, "faults")) > 0)
        return true;
    return json_is_true(json_object_get(entry, "strikes")) &&
           g_strcmp0(message_text(entry, "budget"), store) != 0;
}

static void holdings_add_host(Holdings *holdings, GHashTable *by_run, const json_t *claims,
                              const Host *host, const char *except)
{
    const json_t *runs = status_runs(holdings->reckoning->census, host);
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *entry = json_array_get(runs, i);
        const char *run = message_text(entry, "run");
        const json_t *claimed = json_object_get(json_object_get(claims, run), "hosts");
        if (g_strcmp0(run, except) != 0 && !json_object_get(claimed, host->name) &&
            entry_counts(entry, holdings->reckoning->store))
            holdings_hold(holdings, by_run, run, entry, host);
    }
}

Holdings *holdings_new(json_t *claims, const Reckoning *reckoning, const char *except)
{
    const Roster *roster = reckoning->census->roster;
    Holdings *holdings = g_new0(Holdings, 1);
    holdings->reckoning = reckoning;
    holdings->holders = g_ptr_array_new_with_free_func(holder_free);
    holdings->struck = g_new0(bool, roster_span(roster));
    g_autoptr(GHashTable) by_run = g_hash_table_new(g_str_hash, g_str_equal);
    const char *run;
    json_t *claim;
    json_object_foreach (claims, run, claim)
        if (g_strcmp0(run, except) != 0)
            holdings_add_claim(holdings, by_run, run, claim);
    PTR_ARRAY_FOREACH (Host, host, roster->hosts)
        holdings_add_host(holdings, by_run, claims, host, except);
    return holdings;
}

void holdings_free(Holdings *holdings)
{
    if (!holdings)
        return;
    g_ptr_array_unref(holdings->holders);
    g_free(holdings->struck);
    g_free(holdings);
}
