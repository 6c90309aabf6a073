#include "controller/fleet/budget.h"

#include "common/members.h"
#include "common/protocol.h"
#include "controller/fleet/holdings.h"

static json_t *record_hosts(const json_t *record, const char *run)
{
    return json_object_get(json_object_get(json_object_get(record, "claims"), run), "hosts");
}

static bool record_covers(const json_t *record, const Claim *claim)
{
    const json_t *held = record_hosts(record, claim->run);
    PTR_ARRAY_FOREACH (Host, host, claim->hosts)
        if (!json_object_get(held, host->name))
            return false;
    return true;
}

static void record_enter(json_t *record, const Claim *claim)
{
    json_t *entry = member_ensure_object(member_ensure_object(record, "claims"), claim->run);
    json_object_set_new(entry, "name", json_text(claim->name ?: ""));
    json_object_set_new(entry, "longest_s",
                        json_integer(claim->longest / SECOND + (claim->longest % SECOND > 0)));
    json_t *hosts = member_ensure_object(entry, "hosts");
    PTR_ARRAY_FOREACH (Host, host, claim->hosts)
        json_object_set_new(hosts, host->name, json_null());
}

/* The claim's hosts and those that its run already holds. The controller's own host, unless it is
 * in the roster, is no part of the fleet: its agent alone limits it. */
static GPtrArray *claim_list_hosts(const Claim *claim, const json_t *record, const Roster *roster)
{
    GPtrArray *hosts = g_ptr_array_new();
    const json_t *held = record_hosts(record, claim->run);
    PTR_ARRAY_FOREACH (Host, host, held ? roster->hosts : NULL)
        if (json_object_get(held, host->name))
            g_ptr_array_add(hosts, host);
    PTR_ARRAY_FOREACH (Host, host, claim->hosts)
        if (host->name && !json_object_get(held, host->name))
            g_ptr_array_add(hosts, host);
    return hosts;
}

bool budget_claim(json_t *record, const Reckoning *reckoning, const Claim *claim, GError **error)
{
    if (budget_is_halted(record))
        return raise_error(error, ERROR_REFUSED,
                           "the fleet is halted; 'squall resume' allows runs again");
    json_t *claims = json_object_get(record, "claims");
    claims_prune(claims, reckoning);
    g_autoptr(GPtrArray) hosts = claim_list_hosts(claim, record, reckoning->census->roster);
    Claim whole = *claim;
    whole.hosts = hosts;
    if (record_covers(record, &whole))
        return true;
    g_autoptr(Holdings) holdings = holdings_new(claims, reckoning, claim->run);
    if (!holdings_admit(holdings, &whole, error))
        return false;
    record_enter(record, &whole);
    return true;
}

void budget_release(json_t *record, const char *run, const GPtrArray *unconfirmed)
{
    json_t *claims = json_object_get(record, "claims");
    const json_t *held = record_hosts(record, run);
    g_autoptr(json_t) kept = json_object();
    PTR_ARRAY_FOREACH (Host, host, unconfirmed)
        if (host->name && json_object_get(held, host->name))
            json_object_set(kept, host->name, json_object_get(held, host->name));
    if (json_object_size(kept) > 0)
        json_object_set(json_object_get(claims, run), "hosts", kept);
    else
        json_object_del(claims, run);
}

bool budget_is_halted(const json_t *record)
{
    return json_is_true(json_object_get(record, "halted"));
}

void budget_set_halted(json_t *record, bool halted)
{
    if (halted)
        json_object_set_new(record, "halted", json_true());
    else
        json_object_del(record, "halted");
}

static json_t *holders_describe(const Holdings *holdings)
{
    json_t *runs = json_array();
    PTR_ARRAY_FOREACH (Holder, holder, holdings->holders) {
        json_t *names = json_array();
        PTR_ARRAY_FOREACH (Host, host, holder->hosts)
            json_array_append_new(names, json_string(host->name));
        json_array_append_new(runs, json_pack("{ss ss so}", "run", holder->run, "name",
                                              holder->name, "hosts", names));
    }
    return runs;
}

static json_t *limit_describe(int64_t limit)
{
    return limit ? json_integer(limit) : json_null();
}

json_t *budget_describe(const json_t *record, const Reckoning *reckoning)
{
    const Policy *file = policies_file(reckoning->policies);
    g_autoptr(json_t) claims = json_deep_copy(json_object_get(record, "claims"));
    claims_prune(claims, reckoning);
    g_autoptr(Holdings) holdings = holdings_new(claims, reckoning, NULL);
    return json_pack("{sb so so so ss? so}", "halted", budget_is_halted(record), "runs",
                     holders_describe(holdings), "max_hosts", limit_describe(file->max_hosts),
                     "max_runs", limit_describe(file->max_runs), "group_by", file->group_by,
                     "groups", holdings_describe_groups(holdings));
}
