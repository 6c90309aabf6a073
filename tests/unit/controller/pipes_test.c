/* Uplinks over real child processes, with shell scripts for agents. */
#include <sys/wait.h>

#include "controller/fleet/carriers/pipes.h"
#include "controller/fleet/carriers/uplink.h"
#include "tests/unit/controller/support.h"

#define GREET "read hello; echo '{\"type\":\"reply\",\"id\":1,\"protocol\":1}'; "
#define CROWD (PIPES_MAX_HANDSHAKES + 8)

typedef struct {
    Loop *loop;
    Pipes *pipes;
    Host host;
    GPtrArray *links;
    unsigned connected, messages, lost;
    char *cause;
} Bench;

static void note_connected(void *context, const json_t *hello G_GNUC_UNUSED)
{
    ((Bench *)context)->connected++;
}

static void note_message(void *context, const json_t *message G_GNUC_UNUSED)
{
    ((Bench *)context)->messages++;
}

static void note_lost(void *context, const GError *error)
{
    Bench *bench = context;
    bench->lost++;
    g_free(bench->cause);
    bench->cause = g_strdup(error->message);
}

static void bench_start(Bench *bench, const char *script, unsigned count, Duration patience)
{
    static const UplinkHandlers handlers = {note_connected, note_message, note_lost};
    bench->loop = loop_new();
    bench->pipes = pipes_new(bench->loop, count, patience);
    bench->host.argv = g_strdupv((char *[]){"sh", "-c", (char *)script, NULL});
    bench->links = g_ptr_array_new_with_free_func((GDestroyNotify)uplink_free);
    const Route route = {.carrier = &pipes_carrier, .medium = bench->pipes, .host = &bench->host};
    for (unsigned i = 0; i < count; i++) {
        Uplink *link = uplink_new_over(bench->loop, &route, &handlers, bench);
        g_ptr_array_add(bench->links, link);
        uplink_connect(link);
        uplink_send(link, json_pack("{ss}", "type", "status"));
    }
}

static void bench_await(const Bench *bench, const unsigned *counter, unsigned value)
{
    while (*counter < value)
        assert_int_equal(event_base_loop(bench->loop, EVLOOP_ONCE), 0);
}

/* No child is left, living or dead. */
static void bench_finish(Bench *bench)
{
    g_ptr_array_unref(bench->links);
    pipes_free(bench->pipes);
    event_base_free(bench->loop);
    g_strfreev(bench->host.argv);
    g_free(bench->cause);
    assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
}

static void a_loss_is_explained(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"seq 50000 >&2; printf 'No \\033way\\r\\n' >&2; exit 255",
         "sh exited with status 255: 49999 / 50000 / No \\x1bway"},
        {"echo No logins; exit 1", "sh exited with status 1: No logins"},
        {"sleep 60 & kill -9 $$", "sh was killed by signal 9"},
        {GREET "echo noise; sleep 60", "it sent something that is not a message"},
        {"echo '{\"type\":\"reply\",\"id\":1,\"protocol\":2}'; cat", "speaks protocol 2"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        Bench bench = {0};
        bench_start(&bench, cases[i][0], 1, 20 * SECOND);
        bench_await(&bench, &bench.lost, 1);
        assert_contains(bench.cause, cases[i][1]);
        bench_finish(&bench);
    }
}

static void silent_hosts_are_given_up_in_turn(void **state G_GNUC_UNUSED)
{
    const Duration patience = 250 * MILLISECOND;
    Bench bench = {0};
    Instant start = clock_now();
    bench_start(&bench, "exec sleep 60", CROWD, patience);
    bench_await(&bench, &bench.lost, CROWD);
    assert_true(clock_now() - start >= 2 * patience);
    assert_contains(bench.cause, "sh brought no answer within 250ms");
    bench_finish(&bench);
}

static void noise_is_skipped_and_queued_messages_arrive(void **state G_GNUC_UNUSED)
{
    Bench bench = {0};
    bench_start(&bench, "echo '{\"type\":\"news\"}'; printf 'a\\0b'; " GREET "exec cat", CROWD,
                20 * SECOND);
    bench_await(&bench, &bench.messages, CROWD);
    assert_int_equal(bench.connected, CROWD);
    assert_int_equal(bench.lost, 0);
    bench_finish(&bench);
}

static void the_last_message_is_delivered(void **state G_GNUC_UNUSED)
{
    g_autofree char *path = NULL;
    auto_fd fd = g_file_open_tmp(NULL, &path, NULL);
    g_autofree char *script = g_strdup_printf(GREET "sleep 0.1; cat > '%s'", path);
    Bench bench = {0};
    bench_start(&bench, script, 1, 20 * SECOND);
    bench_await(&bench, &bench.connected, 1);
    uplink_send(bench.links->pdata[0], json_pack("{ss}", "type", "close"));
    bench_finish(&bench);
    unlink(path);
    char heard[64] = "";
    assert_true(read(fd, heard, sizeof heard - 1) > 0);
    assert_string_equal(heard, "{\"type\":\"status\"}\n{\"type\":\"close\"}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loss_is_explained),
        cmocka_unit_test(silent_hosts_are_given_up_in_turn),
        cmocka_unit_test(noise_is_skipped_and_queued_messages_arrive),
        cmocka_unit_test(the_last_message_is_delivered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
