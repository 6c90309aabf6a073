#include "common/bus/envelope.h"
#include "tests/unit/common/support.h"

/* The two clocks have nothing in common. */
#define AGENT_START (900 * HOUR)
#define CONTROLLER_NOW SECOND

typedef struct {
    Tether controller, agent;
} Ends;

static Receipt deliver(Tether *to, GBytes *bytes, Instant now)
{
    Envelope envelope;
    assert_true(envelope_unpack(bytes, &envelope));
    return tether_receive(to, &envelope, now);
}

static Receipt agent_speaks(Ends *ends, Duration age)
{
    g_autoptr(GBytes) bytes = tether_wrap(&ends->agent, ENVELOPE_DATA, NULL, 0, AGENT_START + age);
    return deliver(&ends->controller, bytes, CONTROLLER_NOW);
}

static Ends ends_connect(void)
{
    ReturnAddress address = {7, 1};
    Ends ends = {{.address = address}, tether_accept(address, AGENT_START)};
    assert_int_equal(agent_speaks(&ends, 0), RECEIPT_TAKEN);
    return ends;
}

static GBytes *command(Ends *ends)
{
    return tether_wrap(&ends->controller, ENVELOPE_DATA, "go", 2, CONTROLLER_NOW);
}

static void a_replay_does_nothing(void **state G_GNUC_UNUSED)
{
    Ends ends = ends_connect(), later = ends_connect();
    g_autoptr(GBytes) first = command(&ends);
    assert_int_equal(deliver(&ends.agent, first, AGENT_START), RECEIPT_TAKEN);
    assert_int_equal(deliver(&ends.agent, first, AGENT_START), RECEIPT_IGNORED);
    assert_int_equal(deliver(&ends.agent, first, AGENT_START + HOUR), RECEIPT_IGNORED);
    assert_int_equal(deliver(&later.agent, first, AGENT_START), RECEIPT_IGNORED);

    /* The answer to a replayed knock does not disturb the controller either. */
    Ends crossed = {ends.controller, later.agent};
    assert_int_equal(agent_speaks(&crossed, 0), RECEIPT_IGNORED);
    g_autoptr(GBytes) end = tether_wrap(&later.agent, ENVELOPE_END, NULL, 0, AGENT_START);
    assert_int_equal(deliver(&ends.controller, end, CONTROLLER_NOW), RECEIPT_IGNORED);
    assert_int_equal(deliver(&later.controller, end, CONTROLLER_NOW), RECEIPT_TAKEN);
}

static void a_command_needs_a_recent_token(void **state G_GNUC_UNUSED)
{
    Ends ends = ends_connect();
    assert_int_equal(agent_speaks(&ends, HOUR), RECEIPT_TAKEN);
    g_autoptr(GBytes) bytes = command(&ends);
    Instant limit = AGENT_START + HOUR + TOKEN_LIFE;
    assert_int_equal(deliver(&ends.agent, bytes, limit + 1), RECEIPT_LATE);
    assert_int_equal(deliver(&ends.agent, bytes, AGENT_START + HOUR - 1), RECEIPT_LATE);
    assert_int_equal(deliver(&ends.agent, bytes, limit), RECEIPT_TAKEN);
}

static void either_end_sees_a_gap(void **state G_GNUC_UNUSED)
{
    Ends ends = ends_connect();
    g_bytes_unref(command(&ends));
    g_autoptr(GBytes) second = command(&ends);
    assert_int_equal(deliver(&ends.agent, second, AGENT_START), RECEIPT_GAP);
    g_bytes_unref(tether_wrap(&ends.agent, ENVELOPE_DATA, NULL, 0, AGENT_START));
    assert_int_equal(agent_speaks(&ends, 0), RECEIPT_GAP);
}

static void idle_ends_keep_each_other_alive(void **state G_GNUC_UNUSED)
{
    Ends ends = ends_connect();
    for (Duration age = 0; age < MINUTE; age += TETHER_TICK) {
        TetherHealth agent = tether_tick(&ends.agent), controller = tether_tick(&ends.controller);
        assert_true(agent != TETHER_DEAD && controller != TETHER_DEAD);
        g_autoptr(GBytes) bytes = controller == TETHER_IDLE ? command(&ends) : NULL;
        if (bytes)
            assert_int_equal(deliver(&ends.agent, bytes, AGENT_START + age), RECEIPT_TAKEN);
        if (agent == TETHER_IDLE)
            assert_int_equal(agent_speaks(&ends, age), RECEIPT_TAKEN);
    }
    for (int tick = 0; tick < TETHER_SILENT_TICKS; tick++)
        tether_tick(&ends.agent);
    assert_int_equal(tether_tick(&ends.agent), TETHER_DEAD);
}

static void what_is_no_envelope_is_rejected(void **state G_GNUC_UNUSED)
{
    Ends ends = ends_connect();
    g_autoptr(GBytes) empty = tether_wrap(&ends.controller, ENVELOPE_DATA, NULL, 0, 0);
    Envelope envelope;
    for (size_t size = 0; size < g_bytes_get_size(empty); size++) {
        g_autoptr(GBytes) cut = g_bytes_new_from_bytes(empty, 0, size);
        assert_false(envelope_unpack(cut, &envelope));
    }
    g_autoptr(GBytes) other = g_bytes_new_take(g_strnfill(100, ENVELOPE_DATA), 100);
    assert_false(envelope_unpack(other, &envelope));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replay_does_nothing),
        cmocka_unit_test(a_command_needs_a_recent_token),
        cmocka_unit_test(either_end_sees_a_gap),
        cmocka_unit_test(idle_ends_keep_each_other_alive),
        cmocka_unit_test(what_is_no_envelope_is_rejected),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
