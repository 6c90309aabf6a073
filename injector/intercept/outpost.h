/* The interceptor's sockets in one network namespace. Only its thread uses them. */
#pragma once

#include <netinet/in.h>

#include "injector/net/network.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} SocketAddress;

struct end end_of_address(const SocketAddress *address);
struct end end_local(const struct endpoints *ends);
struct end end_peer(const struct endpoints *ends);
int end_family(const struct end *end);

/* `scope` is the device of a link-local address. */
SocketAddress end_to_address(const struct end *end, uint32_t scope);

/* Counted by reference. */
typedef struct {
    Network *network;
    Netns *netns;
    GHashTable *registry;
    GArray *stocks[2][2]; /* of unused sockets: by whether IPv6, and whether UDP */
    int raw[2];
    int lookup_link;
    unsigned lookup_users;
} Outpost;

/* `registry` holds each outpost by its namespace's cookie, for as long as it is in use. */
Outpost *outpost_get(GHashTable *registry, Network *network, Netns *netns);
Outpost *outpost_ref(Outpost *outpost);
void outpost_unref(Outpost *outpost);

/* A socket that does not block, and that network faults take for one of `owner`'s; or -1, with
 * errno set. */
int outpost_socket(Outpost *outpost, int family, int type, const struct owner *owner);

/* Sends a UDP datagram to a local socket, as if from `from`. */
void outpost_forge(Outpost *outpost, struct end from, struct end to, uint32_t scope,
                   const void *payload, size_t length);

/* Tells that socket that nothing listens at `from`, by ICMP. */
void outpost_forge_refusal(Outpost *outpost, struct end from, struct end to, uint32_t scope);

/* While it has a user, the namespace's new inbound connections are offered to the doors. */
bool outpost_watch_lookups(Outpost *outpost, GError **error);
void outpost_unwatch_lookups(Outpost *outpost);
