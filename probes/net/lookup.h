/* One host and port, and the addresses that it has now. */
#pragma once

#include "common/endpoint.h"
#include "common/loop.h"

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} Address;

#define MAX_ADDRESSES 8

typedef struct {
    unsigned count; /* 0 if the name was not resolved */
    bool starved;   /* the look-up failed for want of this host's resources */
    Address items[MAX_ADDRESSES];
} Addresses;

/* Fails unless `peer` is one host with one port. With a `default_port` it may have none. */
bool peer_require_single(Peer *peer, const Node *node, uint16_t default_port, GError **error);

/* The name, or the address as text. */
char *peer_host(const Peer *peer);

/* Blocks if the peer is a name. */
void peer_resolve(const Peer *peer, Addresses *addresses);

/* Resolves on a thread. Returns a descriptor that becomes readable once that is over, or -1.
 * It may be closed at any time. */
int lookup_start(const Peer *peer);
void lookup_read(int fd, Addresses *addresses);
