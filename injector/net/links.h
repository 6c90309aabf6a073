/* Network devices, over netlink. Functions that return an int return 0 or a libnl error. */
#pragma once

#include <net/if.h>

#include "injector/netlink.h"

/* The names of Squall's own devices begin with this. */
#define LINE_PREFIX "squall"

/* What stands where the clsact qdisc goes. */
typedef enum { GATE_NONE, GATE_CLSACT, GATE_OTHER } Gate;

#define LOOPBACK_IFINDEX 1

typedef struct {
    int ifindex;
    char name[IFNAMSIZ];
    unsigned flags; /* enum device_flags */
    unsigned mtu;
    Gate gate;
} Link;

/* The devices that can be struck, which are those that carry IP, other than lines: Link. */
GArray *links_read(Netlink *netlink, GError **error);

/* Brings a line up, without IPv6 addresses or ARP, so that it sends nothing of its own.
 * `queue_length` is left alone if 0. */
int link_start_quietly(Netlink *netlink, int ifindex, unsigned queue_length);

int link_read_name(Netlink *netlink, int ifindex, char **name);

/* False too if it is gone. */
bool link_is_up(Netlink *netlink, int ifindex);

/* The packets that a device could not send, or 0 if it is gone. */
uint64_t link_read_drops(Netlink *netlink, int ifindex);
