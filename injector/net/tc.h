/* Qdiscs and BPF filters, over netlink. Functions that return an int return 0 or a libnl error. */
#pragma once

#include "injector/netlink.h"

typedef struct {
    uint32_t handle, info; /* `info` holds the priority and the protocol */
    uint32_t program;      /* 0 unless it is a BPF filter */
    char name[24];
} Filter;

/* A request that makes a device's root qdisc, or changes it. The caller adds the options. */
Request *root_qdisc_request(int ifindex, const char *kind);

int clsact_add(Netlink *netlink, int ifindex);
int clsact_remove(Netlink *netlink, int ifindex);

/* Appends to `filters`, which holds Filter, in the order in which they run. */
int filters_read(Netlink *netlink, int ifindex, bool ingress, GArray *filters);

/* Goes in front of other BPF filters of that priority, and fails if another kind has it. */
int filter_add(Netlink *netlink, int ifindex, bool ingress, unsigned priority, int program,
               const char *name);
int filter_remove(Netlink *netlink, int ifindex, bool ingress, const Filter *filter);

/* Makes a line hand every packet that comes off it to the stub. */
int line_attach_stub(Netlink *netlink, int ifindex, int stub);

/* The tcx hooks of Linux 6.6 and later, in the calling thread's namespace. Their programs run
 * before any filter. tcx_add gives a link, in front of all others, or -1 with errno set. */
bool tcx_exists(int ifindex);
int tcx_add(int ifindex, bool ingress, int program);

/* A link goes dead if its device leaves the namespace, even for a moment. */
bool tcx_is_attached(int link);
