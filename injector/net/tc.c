#include "injector/net/tc.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

static Request *tc_request(int type, int flags, struct tcmsg header, const char *kind)
{
    Request *request = netlink_request(type, flags, &header, sizeof header);
    if (kind)
        nla_put_string(request, TCA_KIND, kind);
    return request;
}

Request *root_qdisc_request(int ifindex, const char *kind)
{
    struct tcmsg header = {.tcm_ifindex = ifindex, .tcm_parent = TC_H_ROOT};
    return tc_request(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE, header, kind);
}

/* The kernel checks the kind, so this never removes another qdisc that stands in the same place. */
static int clsact_request(Netlink *netlink, int ifindex, int type, int flags)
{
    struct tcmsg header = {
        .tcm_ifindex = ifindex, .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0), .tcm_parent = TC_H_CLSACT};
    return nl_send_sync(netlink, tc_request(type, flags, header, "clsact"));
}

int clsact_add(Netlink *netlink, int ifindex)
{
    return clsact_request(netlink, ifindex, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL);
}

int clsact_remove(Netlink *netlink, int ifindex)
{
    return clsact_request(netlink, ifindex, RTM_DELQDISC, 0);
}

static struct tcmsg filter_header(int ifindex, bool ingress)
{
    return (struct tcmsg){
        .tcm_ifindex = ifindex,
        .tcm_parent = TC_H_MAKE(TC_H_CLSACT, ingress ? TC_H_MIN_INGRESS : TC_H_MIN_EGRESS),
    };
}

static void filter_collect(void *filters, struct nlmsghdr *message)
{
    const struct tcmsg *header = nlmsg_data(message);
    const struct nlattr *kind = nlmsg_find_attr(message, sizeof *header, TCA_KIND);
    struct nlattr *options = nlmsg_find_attr(message, sizeof *header, TCA_OPTIONS);
    Filter filter = {.handle = header->tcm_handle, .info = header->tcm_info};

    /* Each priority is announced by a message of its own, without a handle. */
    if (filter.handle == 0)
        return;
    struct nlattr *bpf[TCA_BPF_MAX + 1];
    if (kind && options && nla_strcmp(kind, "bpf") == 0 &&
        nla_parse_nested(bpf, TCA_BPF_MAX, options, NULL) == 0 && bpf[TCA_BPF_ID]) {
        filter.program = nla_get_u32(bpf[TCA_BPF_ID]);
        if (bpf[TCA_BPF_NAME])
            nla_strlcpy(filter.name, bpf[TCA_BPF_NAME], sizeof filter.name);
    }
    g_array_append_val(filters, filter);
}

int filters_read(Netlink *netlink, int ifindex, bool ingress, GArray *filters)
{
    Request *request =
        tc_request(RTM_GETTFILTER, NLM_F_DUMP, filter_header(ifindex, ingress), NULL);
    return netlink_query(netlink, request, filter_collect, filters);
}

int filter_add(Netlink *netlink, int ifindex, bool ingress, unsigned priority, int program,
               const char *name)
{
    struct tcmsg header = filter_header(ifindex, ingress);
    header.tcm_info = TC_H_MAKE(priority << 16, htons(ETH_P_ALL));
    /* The low handles are those that other programs ask for by number. */
    header.tcm_handle = (uint32_t)g_random_int_range(1 << 24, INT32_MAX);

    Request *request = tc_request(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL, header, "bpf");
    struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);
    nla_put_u32(request, TCA_BPF_FD, (uint32_t)program);
    nla_put_string(request, TCA_BPF_NAME, name);
    nla_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
    nla_put_u32(request, TCA_BPF_FLAGS_GEN, TCA_CLS_FLAGS_SKIP_HW);
    nla_nest_end(request, options);
    return nl_send_sync(netlink, request);
}

int filter_remove(Netlink *netlink, int ifindex, bool ingress, const Filter *filter)
{
    struct tcmsg header = filter_header(ifindex, ingress);
    header.tcm_info = filter->info;
    header.tcm_handle = filter->handle;
    return nl_send_sync(netlink, tc_request(RTM_DELTFILTER, 0, header, "bpf"));
}

int line_attach_stub(Netlink *netlink, int ifindex, int stub)
{
    int result = clsact_add(netlink, ifindex);
    return result < 0 ? result : filter_add(netlink, ifindex, true, 1, stub, "squall");
}

/* These are newer than the headers that Squall must build with. */
enum { TCX_INGRESS = 46, TCX_EGRESS = 47, TCX_FIRST = 1 << 3 };

typedef struct {
    uint32_t type, id, program, padding, ifindex;
} TcxLinkInfo;

static enum bpf_attach_type tcx_type(bool ingress)
{
    return (enum bpf_attach_type)(ingress ? TCX_INGRESS : TCX_EGRESS);
}

bool tcx_exists(int ifindex)
{
    LIBBPF_OPTS(bpf_prog_query_opts, query);
    return bpf_prog_query_opts(ifindex, tcx_type(false), &query) == 0;
}

int tcx_add(int ifindex, bool ingress, int program)
{
    LIBBPF_OPTS(bpf_link_create_opts, options, .flags = TCX_FIRST);
    int link = bpf_link_create(program, ifindex, tcx_type(ingress), &options);
    return MAX(link, -1);
}

bool tcx_is_attached(int link)
{
    TcxLinkInfo info = {0};
    uint32_t size = sizeof info;
    return bpf_obj_get_info_by_fd(link, &info, &size) == 0 && info.ifindex != 0;
}
