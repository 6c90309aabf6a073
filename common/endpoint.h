/* Peers and ports, as users write them. */
#pragma once

#include <netinet/in.h>

#include "common/params.h"

typedef struct {
    uint16_t low, high; /* inclusive */
} PortRange;

/* An address, a CIDR or a host name, each with optional ports, or ports alone. Only a mapped
 * address covers IPv4: ports alone are ::ffff:0.0.0.0 with a prefix of 0, and [::]/0 is IPv6. */
typedef struct {
    char *host;              /* a name to resolve, or NULL */
    struct in6_addr address; /* IPv4 as ::ffff:a.b.c.d */
    unsigned prefix;         /* of 128 bits */
    PortRange ports;         /* 0-65535 if none was given */
} Peer;

extern const ParamType param_ports; /* PortRange, from `80` or `8000-8100` */
extern const ParamType param_peer;  /* Peer */

/* Dotted for a mapped IPv4 address. */
char *address_format(const struct in6_addr *address);
