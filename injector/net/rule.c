#include "injector/net/rule.h"

#include <bpf/bpf.h>

static unsigned member_hash(const void *member)
{
    return g_int64_hash(&((const struct member *)member)->id);
}

static gboolean member_equal(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct member)) == 0;
}

Rule *rule_new(Network *network, const struct rule *draft, GError **error)
{
    struct network_bpf__bss *shared = network->shared;
    unsigned slot = 0;
    while (slot < MAX_RULES && shared->rules[slot].since)
        slot++;
    if (slot == MAX_RULES) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "a host can have at most %d network faults at once", MAX_RULES);
        return NULL;
    }
    Rule *rule = g_new(Rule, 1);
    *rule = (Rule){network, slot, &shared->rules[slot],
                   g_hash_table_new_full(member_hash, member_equal, g_free, NULL)};
    *rule->shared = *draft;
    network_touch(network);
    shared_store(rule->shared->since, shared->generation);
    shared_store(shared->rule_limit, MAX(shared->rule_limit, slot + 1));
    network->rule_count++;
    return rule;
}

static uint16_t clause_claim(Network *network)
{
    GArray *spare = network->free_clauses;
    if (spare->len == 0)
        return network->clause_limit < MAX_CLAUSES ? (uint16_t)network->clause_limit++ : 0;
    uint16_t slot = g_array_index(spare, uint16_t, spare->len - 1);
    g_array_set_size(spare, spare->len - 1);
    return slot;
}

bool rule_add_clause(Rule *rule, struct clause clause, GError **error)
{
    uint16_t slot = clause_claim(rule->network);
    if (!slot)
        return raise_error(error, ERROR_REFUSED,
                           "a host's faults can name at most %d peers, ports and devices at once",
                           MAX_CLAUSES - 1);
    clause.next = rule->shared->clauses;
    rule->network->shared->clauses[slot] = clause;
    shared_store(rule->shared->clauses, slot);
    return true;
}

static int rule_members_map(const Rule *rule)
{
    return bpf_map__fd(rule->network->bpf->maps.members);
}

bool rule_has_member(const Rule *rule, enum member_kind kind, uint64_t id)
{
    return g_hash_table_contains(rule->members, &(struct member){id, rule->shared->since, kind});
}

bool rule_add_member(Rule *rule, enum member_kind kind, uint64_t id, GError **error)
{
    struct member member = {id, rule->shared->since, kind};
    uint8_t present = true;
    if (rule_has_member(rule, kind, id))
        return true;
    if (bpf_map_update_elem(rule_members_map(rule), &member, &present, BPF_ANY) < 0)
        return errno == E2BIG ? raise_error(error, ERROR_REFUSED,
                                            "a host's faults can cover at most %d processes and "
                                            "sockets that were open before them",
                                            MAX_MEMBERS)
                              : raise_errno(error, errno, "cannot record the target's sockets");
    g_hash_table_add(rule->members, g_memdup2(&member, sizeof member));
    return true;
}

static void member_forget(void *member, G_GNUC_UNUSED void *value, void *rule)
{
    bpf_map_delete_elem(rule_members_map(rule), member);
}

void rule_remove_member(Rule *rule, enum member_kind kind, uint64_t id)
{
    struct member member = {id, rule->shared->since, kind};
    if (g_hash_table_remove(rule->members, &member))
        member_forget(&member, NULL, rule);
}

void rule_free(Rule *rule)
{
    Network *network = rule->network;
    struct network_bpf__bss *shared = network->shared;
    shared_store(rule->shared->strike_until, 0);
    shared_store(rule->shared->carry_until, 0);
    shared_store(rule->shared->since, 0);
    network_touch(network);
    while (shared->rule_limit > 0 && !shared->rules[shared->rule_limit - 1].since)
        shared_store(shared->rule_limit, shared->rule_limit - 1);
    network->rule_count--;

    for (uint16_t slot = rule->shared->clauses; slot; slot = shared->clauses[slot].next)
        g_array_append_val(network->free_clauses, slot);
    g_hash_table_foreach(rule->members, member_forget, rule);
    g_hash_table_unref(rule->members);
    g_free(rule);
}
