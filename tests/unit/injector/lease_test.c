#include "injector/lease.h"

#include "common/protocol.h"
#include "lab.h"

#define START (1000 * SECOND)

static void renewals_end_exactly_at_for(G_GNUC_UNUSED void **state)
{
    Lease lease = lease_start(START, 2500 * MILLISECOND, (Pulse){0});
    Instant now = START;
    do {
        assert_int_equal(lease.level.until, MIN(now + LEASE_LENGTH, START + 2500 * MILLISECOND));
        assert_float_equal(lease.level.progress, (double)(now - START) / 2.5e9, 1e-6);
        assert_false(lease.level.idle);
        Instant next = lease_next(&lease, now);
        assert_in_range(next - now, 1, LEASE_RENEWAL_INTERVAL);
        now = next;
    } while (lease_renew(&lease, now) == FAULT_ACTIVE);
    assert_int_equal(lease.state, FAULT_DONE);
    assert_int_equal(now, START + 2500 * MILLISECOND);
}

static void expiry_is_final_even_past_the_end(G_GNUC_UNUSED void **state)
{
    Lease lease = lease_start(START, 5 * SECOND, (Pulse){0});
    Lease late = lease;
    assert_int_equal(lease_renew(&lease, START + LEASE_LENGTH), FAULT_EXPIRED);
    assert_int_equal(lease_renew(&lease, START + 1), FAULT_EXPIRED);
    assert_int_equal(lease.level.until, START + LEASE_LENGTH);
    assert_int_equal(lease_renew(&late, START + MINUTE), FAULT_EXPIRED);
}

static void a_stall_in_the_last_lease_is_no_expiry(G_GNUC_UNUSED void **state)
{
    Lease lease = lease_start(START, LEASE_LENGTH, (Pulse){0});
    assert_int_equal(lease_renew(&lease, START + MINUTE), FAULT_DONE);
}

static void every_pulse_edge_is_met(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        Pulse pulse = {g_rand_int_range(random, 10, 3000) * MILLISECOND,
                       g_rand_int_range(random, 10, 3000) * MILLISECOND};
        Lease lease = lease_start(START, 3 * (pulse.active + pulse.idle), pulse);
        Duration struck = 0;
        for (Instant now = START; lease_renew(&lease, now) == FAULT_ACTIVE;) {
            Instant next = lease_next(&lease, now);
            struck += lease.level.idle ? 0 : next - now;
            now = next;
        }
        assert_int_equal(struck, 3 * pulse.active);
    }
}

static void the_longest_times_do_not_overflow(G_GNUC_UNUSED void **state)
{
    Lease lease = lease_start(START, NEVER, (Pulse){NEVER, NEVER});
    assert_int_equal(lease_renew(&lease, START + 1), FAULT_ACTIVE);
    assert_int_equal(lease_next(&lease, START), START + LEASE_RENEWAL_INTERVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renewals_end_exactly_at_for),
        cmocka_unit_test(expiry_is_final_even_past_the_end),
        cmocka_unit_test(a_stall_in_the_last_lease_is_no_expiry),
        cmocka_unit_test(every_pulse_edge_is_met),
        cmocka_unit_test(the_longest_times_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
