#include "lab.h"

#include "injector/net/plan.h"

/* The keys start on line 4. */
static FaultSpec *net_spec_load(const char *kind, const char *keys, GError **error)
{
    g_autofree char *yaml =
        g_strdup_printf("fault: net.%s\ntarget: {pid: 7}\nfor: 1s\n%s", kind, keys);
    g_autoptr(Node) step = yaml_parse(yaml);
    return fault_spec_load(step, NULL, error);
}

static void each_mistake_has_its_message(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][3] = {
        {"delay", "", "missing key 'delay'"},
        {"delay", "delay: 0ms", "4:8: a delay of nothing is no fault"},
        {"delay", "delay: 1s\ndistribution: normal", "5:15: 'distribution' needs a 'jitter'"},
        {"delay", "delay: 1s\njitter: 1s\ndistribution: norml", "did you mean 'normal'"},
        {"delay", "delay: 1s..11m", "the most is 10m"},
        {"loss", "chance: 0.25", "25%"},
        {"loss", "chance: 5%\nburst: 0", "5:8"},
        {"reorder", "", "1:8: net.reorder needs a 'chance' below 100%"},
        {"reorder", "chance: 100%", "4:9: net.reorder needs a 'chance' below 100%"},
        {"reorder", "chance: 5%\ndelay: 0ms", "5:8"},
        {"rate", "rate: 1Mbit/s..7kbit/s", "4:7: the lowest rate is 8"},
        {"rate", "rate: 1Mbit/s\nchance: 5%", "unknown key 'chance'"},
        {"refuse", "port: 80\nerrno: ETIMEDOUT", "5:8: with 'port', 'device' or inbound"},
        {"refuse", "direction: both\nerrno: EACCES", "can only be ECONNREFUSED"},
        {"refuse", "protocol: icmp", "4:11: net.refuse takes tcp, or udp"},
        {"refuse", "protocol: udp\nport: 53", "4:11: net.refuse takes tcp, or udp"},
        {"reset", "protocol: [tcp, udp]", "4:11: only tcp has resets"},
        {"partition", "protocol: icmp\nport: 80", "5:7: icmp has no ports"},
        {"corrupt", "device: a-very-long-name", "4:9: a device's name has at most 15 bytes"},
        {"duplicate", "port: 90-80", "4:7"},
        {"duplicate", "peer: []", "4:7"},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        GError *error = NULL;
        assert_null(net_spec_load(cases[index][0], cases[index][1], &error));
        assert_error(&error, ERROR_INVALID, cases[index][2]);
    }
}

static void the_direction_follows_from_the_kind(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *kind, *keys;
        int direction;
    } cases[] = {
        {"loss", "", DIRECTION_OUT},
        {"loss", "port: 80", DIRECTION_OUT},
        {"partition", "", DIRECTION_BOTH},
        {"partition", "direction: in", DIRECTION_IN},
        {"reset", "direction: in", DIRECTION_BOTH},
        {"refuse", "", DIRECTION_OUT},
        {"refuse", "port: 80", DIRECTION_IN},
        {"refuse", "port: 80\ndirection: out", DIRECTION_OUT},
    };
    for (size_t index = 0; index < G_N_ELEMENTS(cases); index++) {
        g_autoptr(FaultSpec) spec = net_spec_load(cases[index].kind, cases[index].keys, NULL);
        assert_int_equal(((const Traffic *)spec->settings)->direction, cases[index].direction);
    }
}

static void bursts_keep_the_share_of_loss(G_GNUC_UNUSED void **state)
{
    g_autoptr(FaultSpec) spec = net_spec_load("loss", "chance: 1%..99%\nburst: 4", NULL);
    for (int step = 0; step <= 98; step++) {
        Strength strength = spec_strength(spec, step / 98.0);
        double ending = 1 - strength.chance_after_hit;
        double share = (step + 1) / 100.0;
        assert_true(strength.chance <= 1 + 1e-9);
        assert_float_equal(strength.chance / (strength.chance + ending), share, 1e-6);
        assert_true(share > 0.795 || ending == 0.25);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_has_its_message),
        cmocka_unit_test(the_direction_follows_from_the_kind),
        cmocka_unit_test(bursts_keep_the_share_of_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
