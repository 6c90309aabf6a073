/* The keys that narrow a network fault to some of its target's traffic. */
#pragma once

#include "common/endpoint.h"
#include "injector/net/links.h"
#include "injector/net/rule.h"
#include "injector/targets/hostnames.h"

typedef enum { DIRECTION_OUT, DIRECTION_IN, DIRECTION_BOTH } Direction;
typedef enum { PROTOCOL_TCP, PROTOCOL_UDP, PROTOCOL_ICMP, PROTOCOL_SCTP } Protocol;

/* The first member of every network kind's settings. An absent list narrows nothing. */
typedef struct {
    GArray *peers, *exceptions; /* Peer */
    GArray *ports;              /* PortRange */
    GArray *protocols;          /* Protocol */
    GArray *devices;            /* char * */
    Ramp flows;
    Direction direction;
    bool steered; /* only socket hooks act on it, so no device is hooked */
} Traffic;

extern const Param traffic_params[];

/* Of those, `peer`, `except` and `flows`; and `port`. */
extern const Param traffic_peer_params[], traffic_port_params[];

/* A kind's `validate`, for a kind with nothing of its own to check. */
bool traffic_validate(void *settings, const Node *step, GError **error);

/* The same, for a kind whose default direction is both. */
bool traffic_validate_both_ways(void *settings, const Node *step, GError **error);

/* A chance, or a share of flows, as the classifier takes it. */
uint64_t chance_scale(double share);

/* Fills in the direction, and which keys must match. */
void traffic_describe(const Traffic *traffic, struct rule *draft);

/* Adds a clause for all but the peers that are host names. */
bool traffic_add_clauses(const Traffic *traffic, Rule *rule, GError **error);

/* Sets `*hostnames` to NULL if there are none. */
bool traffic_resolve(const Traffic *traffic, const Selection *selection, Hostnames **hostnames,
                     GError **error);

/* Adds clauses for the names' new addresses, and then sets `*changed`. `hostnames` may be NULL. */
bool traffic_follow_names(const Traffic *traffic, Hostnames *hostnames, const Selection *selection,
                          Rule *rule, bool *changed, GError **error);

bool traffic_crosses(const Traffic *traffic, const Link *link);
