#include "injector/net/stub.h"

#include <bpf/bpf.h>
#include <linux/pkt_cls.h>

/* Assembled here because each stub has its own constants, and loading a compiled object for each
 * would take ten times as long. */
int stub_load(const Network *network, enum place place, unsigned device, GError **error)
{
    const int otherwise =
        place == PLACE_EGRESS || place == PLACE_INGRESS ? TC_ACT_UNSPEC : TC_ACT_SHOT;
    const struct bpf_insn program[] = {
        /* skb->tc_classid = place and device */
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = (int)(place << PLACE_SHIFT | device)},
        {BPF_STX | BPF_MEM | BPF_W, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_2,
         .off = offsetof(struct __sk_buff, tc_classid)},
        /* bpf_tail_call(skb, &lifeline, 0) */
        {BPF_LD | BPF_DW, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_FD,
         .imm = bpf_map__fd(network->bpf->maps.lifeline)},
        {0},
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = 0},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
        /* return otherwise */
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = otherwise},
        {.code = BPF_JMP | BPF_EXIT},
    };
    int stub = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "squall_stub", "Dual MIT/GPL", program,
                             G_N_ELEMENTS(program), NULL);
    if (stub < 0)
        error_set_errno(error, -stub, "cannot load a tc program");
    return MAX(stub, -1);
}

int stub_load_lookup(const Network *network, uint64_t netns, GError **error)
{
    const struct bpf_insn program[] = {
        /* slot = bpf_map_lookup_elem(&lookup_netns, &zero) */
        {BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_6, .src_reg = BPF_REG_1},
        {BPF_ST | BPF_MEM | BPF_W, .dst_reg = BPF_REG_10, .off = -4},
        {BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_PSEUDO_MAP_FD,
         .imm = bpf_map__fd(network->bpf->maps.lookup_netns)},
        {0},
        {BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_2, .src_reg = BPF_REG_10},
        {BPF_ALU64, .dst_reg = BPF_REG_2, .imm = -4},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_map_lookup_elem},
        /* if (slot) { *slot = netns; bpf_tail_call(lookup, &lookup_line, 0) } */
        {BPF_JMP | BPF_JEQ, .dst_reg = BPF_REG_0, .off = 8},
        {BPF_LD | BPF_DW, .dst_reg = BPF_REG_1, .imm = (int)netns},
        {.imm = (int)(netns >> 32)},
        {BPF_STX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_0, .src_reg = BPF_REG_1},
        {BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_6},
        {BPF_LD | BPF_DW, .dst_reg = BPF_REG_2, .src_reg = BPF_PSEUDO_MAP_FD,
         .imm = bpf_map__fd(network->bpf->maps.lookup_line)},
        {0},
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3, .imm = 0},
        {BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call},
        /* return SK_PASS */
        {BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0, .imm = SK_PASS},
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_SK_LOOKUP);
    int stub = bpf_prog_load(BPF_PROG_TYPE_SK_LOOKUP, "squall_stub", "Dual MIT/GPL", program,
                             G_N_ELEMENTS(program), &options);
    if (stub < 0)
        error_set_errno(error, -stub, "cannot load a socket look-up program");
    return MAX(stub, -1);
}

uint32_t stub_id(int stub)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof info;
    return bpf_obj_get_info_by_fd(stub, &info, &size) == 0 ? info.id : 0;
}
