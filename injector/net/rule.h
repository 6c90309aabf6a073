/* One fault's rule in the classifier, with its clauses and its members. */
#pragma once

#include "injector/net/network.h"

typedef struct {
    Network *network;
    unsigned slot;
    struct rule *shared;
    GHashTable *members; /* a set of struct member */
} Rule;

/* Copies `draft` into a free slot. It strikes nothing until it is given its times. After changing
 * whom it matches, here or through `shared`, call network_touch. */
Rule *rule_new(Network *network, const struct rule *draft, GError **error);

bool rule_add_clause(Rule *rule, struct clause clause, GError **error);

bool rule_add_member(Rule *rule, enum member_kind kind, uint64_t id, GError **error);
bool rule_has_member(const Rule *rule, enum member_kind kind, uint64_t id);
void rule_remove_member(Rule *rule, enum member_kind kind, uint64_t id);

void rule_free(Rule *rule);

/* For the members of `shared` that another thread, or the kernel, uses at the same time. */
#define shared_store(member, value) __atomic_store_n(&(member), value, __ATOMIC_RELEASE)
#define shared_load(member) __atomic_load_n(&(member), __ATOMIC_RELAXED)
