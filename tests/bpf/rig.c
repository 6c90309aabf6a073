#include "rig.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "common/document.h"
#include "injector/net/stub.h"
#include "injector/net/traffic.h"

static void rig_add_device(Rig *rig, unsigned slot, const char *name, unsigned flags)
{
    struct device *device = &rig->network->shared->devices[slot];
    *device = (struct device){.netns = 1, .ifindex = 1, .flags = flags};
    g_strlcpy((char *)device->name, name, sizeof device->name);
    for (Way way = OUTBOUND; way <= INBOUND; way++) {
        g_autoptr(GError) error = NULL;
        rig->stubs[slot][way] =
            stub_load(rig->network, way == INBOUND ? PLACE_INGRESS : PLACE_EGRESS, slot, &error);
        g_assert_no_error(error);
    }
}

Rig *rig_new(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        return NULL;
    g_autoptr(GError) error = NULL;
    Rig *rig = g_new0(Rig, 1);
    rig->injector = injector_new(NULL);
    rig->network = network_get(rig->injector, &error);
    g_assert_no_error(error);
    rig->rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    rig_add_device(rig, RIG_ETHERNET, "eth0", DEVICE_ETHERNET);
    rig_add_device(rig, RIG_SECOND_ETHERNET, "eth1", DEVICE_ETHERNET);
    rig_add_device(rig, RIG_LOOPBACK, "lo", DEVICE_ETHERNET | DEVICE_LOOPBACK);
    rig->network->shared->devices[RIG_ETHERNET].tap = 1;
    rig_reset(rig);
    return rig;
}

void rig_reset(Rig *rig)
{
    g_ptr_array_set_size(rig->rules, 0);
    rig->device = RIG_ETHERNET;
}

void rig_free(Rig *rig)
{
    if (!rig)
        return;
    g_ptr_array_unref(rig->rules);
    for (unsigned slot = RIG_ETHERNET; slot < RIG_SLOTS; slot++) {
        close(rig->stubs[slot][OUTBOUND]);
        close(rig->stubs[slot][INBOUND]);
    }
    injector_free(rig->injector);
    g_free(rig);
}

static FaultSpec *partition_load(const char *keys)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *text =
        g_strdup_printf("{fault: net.partition, target: everything, for: 1s, %s}", keys);
    g_autoptr(Node) step = document_parse("rule", text, strlen(text), &error);
    FaultSpec *spec = step ? fault_spec_load(step, NULL, &error) : NULL;
    if (!spec)
        g_error("%s", error->message);
    return spec;
}

Rule *rig_add_rule(Rig *rig, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *keys = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autoptr(FaultSpec) spec = partition_load(keys);
    struct rule draft = {.effect = EFFECT_DROP, .chance = CERTAIN, .chance_after_hit = CERTAIN};
    draft.strike_until = draft.carry_until = (uint64_t)(clock_now() + HOUR);
    traffic_describe(spec->settings, &draft);
    g_autoptr(GError) error = NULL;
    Rule *rule = rule_new(rig->network, &draft, &error);
    if (!rule || !traffic_add_clauses(spec->settings, rule, &error))
        g_error("%s", error->message);
    network_touch(rig->network);
    g_ptr_array_add(rig->rules, rule);
    return rule;
}

static struct bpf_test_run_opts rig_repeat(const Rig *rig, Way way, Frame *frame, int runs)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_out = frame->bytes,
                .data_size_in = (uint32_t)frame->length, .data_size_out = sizeof frame->bytes,
                .repeat = runs);
    int result = bpf_prog_test_run_opts(rig->stubs[rig->device][way], &run);
    if (result < 0)
        g_error("the kernel does not run a frame of %zu bytes: %s", frame->length,
                g_strerror(-result));
    frame->length = run.data_size_out;
    return run;
}

int rig_run(const Rig *rig, Way way, Frame *frame)
{
    return (int)rig_repeat(rig, way, frame, 1).retval;
}

Duration rig_time(const Rig *rig, Way way, const Frame *frame, int runs)
{
    Frame copy = *frame;
    return rig_repeat(rig, way, &copy, runs).duration;
}
