#include <glib/gstdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/channel.h"
#include "common/protocol.h"
#include "tests/unit/common/support.h"

typedef struct {
    Loop *loop;
    Channel *channel;
    int peer;
    GString *heard; /* each message's type, then the reason for closing */
    bool closed;
} Rig;

static void on_message(void *context, const json_t *message)
{
    Rig *rig = context;
    g_string_append_printf(rig->heard, "%s;", message_text(message, "type"));
    if (message_is(message, "quit"))
        g_clear_pointer(&rig->channel, channel_free);
}

static void on_closed(void *context, const char *reason)
{
    Rig *rig = context;
    g_string_append(rig->heard, reason);
    rig->closed = true;
}

static const ChannelHandlers handlers = {on_message, on_closed};

static int rig_open(void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    Rig *rig = *state = g_new0(Rig, 1);
    rig->loop = loop_new();
    rig->channel = channel_new(rig->loop, ends[0], &handlers, rig);
    rig->peer = ends[1];
    rig->heard = g_string_new(NULL);
    return 0;
}

static int rig_close(void **state)
{
    Rig *rig = *state;
    channel_free(rig->channel);
    event_base_free(rig->loop);
    fd_clear(&rig->peer);
    g_string_free(rig->heard, TRUE);
    g_free(rig);
    return 0;
}

static void feed(Rig *rig, const char *text)
{
    assert_int_equal(write(rig->peer, text, strlen(text)), strlen(text));
    event_base_loop(rig->loop, EVLOOP_NONBLOCK);
}

static void joins_pieces_and_stops_when_freed(void **state)
{
    Rig *rig = *state;
    feed(rig, "{\"type\":\"a\"}\n{\"ty");
    feed(rig, "pe\":\"b\"}\r\n{\"type\":\"quit\"}\n{\"type\":\"c\"}\n");
    assert_string_equal(rig->heard->str, "a;b;quit;");
}

static void closes_on_what_is_not_a_message(void **state)
{
    Rig *rig = *state;
    feed(rig, "{\"type\":1}\n{\"type\":\"a\"}\n");
    assert_string_equal(rig->heard->str, "it sent something that is not a message");
}

static void closes_on_an_endless_line(void **state)
{
    Rig *rig = *state;
    g_autofree char *blanks = g_strnfill(4096, ' ');
    for (int i = 0; i <= CHANNEL_MAX_LINE / 4096; i++)
        feed(rig, blanks);
    assert_contains(rig->heard->str, "more than 4 MiB");
}

static void hears_the_last_words_of_a_peer_that_left(void **state)
{
    Rig *rig = *state;
    channel_send(rig->channel, json_pack("{ss}", "type", "unread"));
    assert_int_equal(write(rig->peer, "{\"type\":\"a\"}\n", 13), 13);
    fd_clear(&rig->peer);
    channel_send(rig->channel, json_pack("{ss}", "type", "late"));
    event_base_dispatch(rig->loop);
    assert_string_equal(rig->heard->str, "a;the connection was closed");
}

static void send_megabytes(Channel *channel, int count)
{
    g_autofree char *filler = g_strnfill(1 << 20, 'x');
    for (int i = 0; i < count; i++)
        channel_send(channel, json_pack("{ssss}", "type", "big", "filler", filler));
}

static void delivers_a_backlog_in_order(void **state)
{
    Rig *rig = *state;
    Channel *sender = channel_new(rig->loop, g_steal_fd(&rig->peer), &handlers, rig);
    send_megabytes(sender, 3);
    channel_send(sender, json_pack("{ss}", "type", "quit"));
    event_base_dispatch(rig->loop);
    channel_free(sender);
    assert_contains(rig->heard->str, "big;big;big;quit;");
}

static void drops_a_peer_that_stops_reading(void **state)
{
    Rig *rig = *state;
    send_megabytes(rig->channel, 20);
    assert_false(rig->closed);
    event_base_dispatch(rig->loop);
    assert_string_equal(rig->heard->str, "it stopped reading");
}

TEST(the_socket_is_private_and_works_under_a_long_path)
{
    g_autofree char *filler = g_strnfill(150, 'x');
    g_autofree char *pattern = g_strconcat(filler, "XXXXXX", NULL);
    g_autofree char *directory = g_dir_make_tmp(pattern, NULL);
    g_autofree char *path = g_build_filename(directory, "agent.sock", NULL);
    assert_int_equal(agent_socket_connect(directory), -1);
    assert_int_equal(errno, ENOENT);
    close(agent_socket_listen(directory));
    assert_int_equal(agent_socket_connect(directory), -1);
    assert_int_equal(errno, ECONNREFUSED);

    auto_fd listener = agent_socket_listen(directory);
    auto_fd client = agent_socket_connect(directory);
    struct stat status;
    assert_true(listener >= 0 && client >= 0);
    assert_int_equal(stat(path, &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0600);
    agent_socket_remove(directory);
    assert_int_equal(g_rmdir(directory), 0);
}

TEST(errors_cross_the_wire)
{
    g_autoptr(json_t) message = json_object();
    g_autoptr(GError) sent = g_error_new_literal(SQUALL_ERROR, ERROR_REFUSED, "no \xff");
    GError *error = NULL;
    assert_true(message_check(message, NULL));
    message_set_error(message, sent);
    assert_false(message_check(message, &error));
    assert_error(&error, ERROR_REFUSED, "no \ufffd");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(joins_pieces_and_stops_when_freed, rig_open, rig_close),
        cmocka_unit_test_setup_teardown(closes_on_what_is_not_a_message, rig_open, rig_close),
        cmocka_unit_test_setup_teardown(closes_on_an_endless_line, rig_open, rig_close),
        cmocka_unit_test_setup_teardown(hears_the_last_words_of_a_peer_that_left, rig_open,
                                        rig_close),
        cmocka_unit_test_setup_teardown(delivers_a_backlog_in_order, rig_open, rig_close),
        cmocka_unit_test_setup_teardown(drops_a_peer_that_stops_reading, rig_open, rig_close),
        cmocka_unit_test(the_socket_is_private_and_works_under_a_long_path),
        cmocka_unit_test(errors_cross_the_wire),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
