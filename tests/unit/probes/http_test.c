#include <dlfcn.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdatomic.h>
#include <sys/resource.h>

#include "common/document.h"
#include "tests/unit/probes/recorder.h"
#include "tests/unit/probes/server.h"

#define REPLY_JSON                                                                                 \
    "HTTP/1.1 200 OK\r\n\r\n"                                                                      \
    "{\"a\": [0, {\"b\": 2}], \"up\": true, \"s\": \"ok\", \"id\": 9007199254740993}"

static atomic_uint lookups;

/* Stands in for the resolver, so that no query leaves the machine. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    lookups++;
    if (g_str_equal(name, "hung.test"))
        sleep(60);
    if (!g_str_equal(name, "shop.test"))
        return EAI_NONAME;
    __typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real("127.0.0.1", service, req, pai);
}

typedef struct {
    Loop *loop;
    Server *server;
    ProbeSpec *spec;
    Recorder *recorder;
} Rig;

static void rig_clear(Rig *rig)
{
    recorder_free(rig->recorder);
    probe_spec_free(rig->spec);
    g_clear_pointer(&rig->server, server_free);
    event_base_free(rig->loop);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Rig, rig_clear)

static Rig rig_start(const char *host, const char *keys, const char *reply, ServerHabit habit)
{
    Rig rig = {.loop = loop_new()};
    rig.server = server_new(rig.loop, reply, habit);
    g_autofree char *text =
        g_strdup_printf("{http: 'http://%s:%d/a', %s}", host, rig.server->port, keys);
    g_autoptr(Node) map = document_parse("probe.yaml", text, strlen(text), NULL);
    rig.spec = probe_spec_load(map, NULL);
    assert_non_null(rig.spec);
    rig.recorder = recorder_new(rig.loop, rig.spec);
    return rig;
}

static void assert_sample(const Rig *rig, unsigned index, SampleOutcome outcome, const char *detail)
{
    Sample sample = recorder_await(rig->recorder, index);
    assert_string_equal(sample.detail ? sample.detail : "", detail);
    assert_int_equal(sample.outcome, outcome);
}

static void test_each_reply_has_its_cause(G_GNUC_UNUSED void **state)
{
    const char *moved = "HTTP/1.1 302 Found\r\nLocation: /b\r\n\r\n";
    const struct {
        const char *keys, *reply;
        ServerHabit habit;
        const char *detail;
    } cases[] = {
        {"", REPLY_OK, THEN_WAIT, ""},
        {"", "HTTP/1.1 503 No\r\n\r\n", THEN_CLOSE, "status 503"},
        {"", moved, THEN_CLOSE, "status 302"},
        {"expect_status: [404, 3xx]", moved, THEN_CLOSE, ""},
        {"expect_status: 201", REPLY_OK, THEN_WAIT, "status 200"},
        {"expect_body: ^hel+o$", REPLY_OK, THEN_WAIT, ""},
        {"expect_body: bye", REPLY_OK, THEN_WAIT, "unexpected body"},
        {"expect_body: fine", "HTTP/1.1 200 OK\r\n\r\n\xff\xfe fine", THEN_CLOSE, ""},
        {"expect_json: {a.1.b: 2.0, up: true, s: ok}", REPLY_JSON, THEN_CLOSE, ""},
        {"expect_json: {up: false}", REPLY_JSON, THEN_CLOSE, "unexpected field up"},
        {"expect_json: {a.2: 1}", REPLY_JSON, THEN_CLOSE, "no field a.2"},
        {"expect_json: {id: 9007199254740992}", REPLY_JSON, THEN_CLOSE, "unexpected field id"},
        {"value: s", REPLY_JSON, THEN_CLOSE, "no number at s"},
        {"value: .", REPLY_OK, THEN_WAIT, "the reply is not JSON"},
        {"method: head", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", THEN_WAIT, ""},
        {"", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhe", THEN_CLOSE, "reply cut short"},
        {"", "SSH-2.0-server\r\n", THEN_CLOSE, "malformed reply"},
        {"", "", THEN_CLOSE, "connection closed"},
        {"", "", THEN_RESET, "connection reset"},
        {"timeout: 500ms", "", THEN_WAIT, "timeout"},
        {"timeout: 500ms, expect_body: a", "HTTP/1.1 200 OK\r\n\r\na", THEN_FLOOD, "timeout"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_auto(Rig) rig = rig_start("127.0.0.1", cases[i].keys, cases[i].reply, cases[i].habit);
        assert_sample(&rig, 0, *cases[i].detail ? SAMPLE_FAILED : SAMPLE_OK, cases[i].detail);
    }
}

static void test_value_is_taken_from_json(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig = rig_start("127.0.0.1", "value: a.1.b", REPLY_JSON, THEN_CLOSE);
    assert_true(rig.spec->measures & MEASURES_VALUE);
    assert_true(recorder_await(rig.recorder, 0).value == 2);
    g_auto(Rig) bare =
        rig_start("127.0.0.1", "value: .", "HTTP/1.1 200 OK\r\n\r\n-1.5\r\n", THEN_CLOSE);
    assert_true(recorder_await(bare.recorder, 0).value == -1.5);
}

static void test_marks_are_found_whatever_the_status(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig = rig_start(
        "127.0.0.1", "",
        "HTTP/1.1 103 Hints\r\nX-Early: 1\r\n\r\nHTTP/1.1 503 No\r\nX-Cache: stale\r\n\r\nsorry",
        THEN_CLOSE);
    g_autoptr(GRegex) sorry = g_regex_new("^sorry$", 0, 0, NULL);
    g_autoptr(GRegex) stale = g_regex_new("(?i)^x-cache: stale\\z", 0, 0, NULL);
    g_autoptr(GRegex) early = g_regex_new("Early", 0, 0, NULL);
    uint32_t expected = probe_spec_add_mark(rig.spec, sorry, NULL);
    expected |= probe_spec_add_mark(rig.spec, NULL, stale);
    expected |= probe_spec_add_mark(rig.spec, sorry, stale);
    probe_spec_add_mark(rig.spec, sorry, early);
    probe_spec_add_mark(rig.spec, early, stale);
    recorder_free(rig.recorder);
    rig.recorder = recorder_new(rig.loop, rig.spec);
    assert_int_equal(recorder_await(rig.recorder, 0).status, 503);
    assert_int_equal(recorder_await(rig.recorder, 0).marks, expected);
}

static void test_each_request_has_one_id_of_its_own(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig =
        rig_start("127.0.0.1", "headers: {Key: '{{id}}'}, body: 'n={{id}}'", REPLY_OK, THEN_WAIT);
    recorder_await(rig.recorder, 0);
    g_autofree char *first = g_strdup(rig.server->received->str);
    assert_true(g_regex_match_simple("Key: ([-0-9a-f]{36})\r.*n=\\1$", first, G_REGEX_DOTALL, 0));
    recorder_await(rig.recorder, 2);
    assert_string_not_equal(first, rig.server->received->str);
}

static void test_refusal(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig = rig_start("127.0.0.1", "", "", THEN_WAIT);
    g_clear_pointer(&rig.server, server_free);
    assert_sample(&rig, 0, SAMPLE_FAILED, "connection refused");
    assert_true(recorder_await(rig.recorder, 0).unanswered);
}

static void test_a_bad_status_is_an_answer(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig = rig_start("127.0.0.1", "", "HTTP/1.1 503 No\r\n\r\n", THEN_CLOSE);
    assert_false(recorder_await(rig.recorder, 0).unanswered);
}

static void test_request_is_sent_as_written_and_past_any_proxy(G_GNUC_UNUSED void **state)
{
    g_unsetenv("no_proxy");
    g_unsetenv("NO_PROXY");
    g_setenv("http_proxy", "http://proxy.test", true);
    g_auto(Rig) rig = rig_start("127.0.0.1", "method: put, body: a=1, headers: {Host: shop, E: ''}",
                                REPLY_OK, THEN_WAIT);
    assert_sample(&rig, 0, SAMPLE_OK, "");
    const char *request = rig.server->received->str;
    assert_true(g_str_has_prefix(request, "PUT /a HTTP/1.1\r\nHost: shop\r\n"));
    assert_non_null(strstr(request, "\r\nE:\r\n"));
    assert_true(g_str_has_suffix(request, "\r\n\r\na=1"));
}

static void test_body_is_matched_within_bounds(G_GNUC_UNUSED void **state)
{
    g_autofree char *filler = g_strnfill(70000, 'a');
    g_autofree char *reply = g_strconcat("HTTP/1.1 200 OK\r\n\r\n", filler, "z", NULL);
    g_auto(Rig) late = rig_start("127.0.0.1", "expect_body: z", reply, THEN_CLOSE);
    assert_sample(&late, 0, SAMPLE_FAILED, "unexpected body");
    g_auto(Rig) greedy = rig_start("127.0.0.1", "expect_body: '^(a+)+\\d'", reply, THEN_CLOSE);
    assert_sample(&greedy, 0, SAMPLE_MISSING, "expect_body takes too long to match");
}

static void test_each_request_looks_up_and_connects(G_GNUC_UNUSED void **state)
{
    lookups = 0;
    g_auto(Rig) rig = rig_start("shop.test", "", REPLY_OK, THEN_WAIT);
    assert_sample(&rig, 3, SAMPLE_OK, "");
    assert_true(rig.server->connections >= 4);
    assert_true(lookups >= 4);

    g_autofree char *sockets = NULL;
    g_autofree char *time_wait = g_strdup_printf(":%04X 06 ", rig.server->port);
    assert_true(g_file_get_contents("/proc/net/tcp", &sockets, NULL, NULL));
    assert_null(strstr(sockets, time_wait));
}

static void test_a_kept_connection_that_breaks_is_not_retried(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig = rig_start("127.0.0.1", "keep_alive: true, rate: 3/s", REPLY_OK, THEN_WAIT);
    assert_sample(&rig, 1, SAMPLE_OK, "");
    rig.server->reply = "";
    rig.server->habit = THEN_RESET;
    assert_sample(&rig, 2, SAMPLE_FAILED, "connection closed");
    assert_int_equal(rig.server->connections, 1);
    assert_int_equal(rig.server->requests, 3);
}

static void test_sockets_close_on_exec(G_GNUC_UNUSED void **state)
{
    g_auto(Rig) rig = rig_start("127.0.0.1", "timeout: 500ms", "", THEN_WAIT);
    recorder_await(rig.recorder, 0);
    unsigned connected = 0;
    for (int fd = 3; fd < 1024; fd++) {
        struct sockaddr_in peer = {0};
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) < 0 ||
            ntohs(peer.sin_port) != rig.server->port)
            continue;
        connected++;
        assert_true(fcntl(fd, F_GETFD) & FD_CLOEXEC);
    }
    assert_true(connected > 0);
}

static void test_names_that_fail_or_hang(G_GNUC_UNUSED void **state)
{
    Instant began = clock_now();
    {
        g_auto(Rig) absent = rig_start("absent.test", "", "", THEN_WAIT);
        assert_sample(&absent, 0, SAMPLE_FAILED, "name not resolved");

        lookups = 0;
        g_auto(Rig) hung = rig_start("hung.test", "timeout: 500ms, rate: 200/s", "", THEN_WAIT);
        assert_sample(&hung, 0, SAMPLE_FAILED, "timeout");
        assert_sample(&hung, 400, SAMPLE_MISSING, "too many name look-ups are unanswered");
        assert_true(lookups < 300);
    }
    assert_true(clock_now() - began < 30 * SECOND);
}

/* Last, because the hard limit cannot be raised again. */
static void test_want_of_descriptors_is_not_the_services_failure(G_GNUC_UNUSED void **state)
{
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}), 0);
    g_auto(Rig) rig = rig_start("127.0.0.1", "", REPLY_OK, THEN_WAIT);
    assert_sample(&rig, 0, SAMPLE_MISSING, "Squall ran out of descriptors");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_reply_has_its_cause),
        cmocka_unit_test(test_value_is_taken_from_json),
        cmocka_unit_test(test_marks_are_found_whatever_the_status),
        cmocka_unit_test(test_each_request_has_one_id_of_its_own),
        cmocka_unit_test(test_refusal),
        cmocka_unit_test(test_a_bad_status_is_an_answer),
        cmocka_unit_test(test_request_is_sent_as_written_and_past_any_proxy),
        cmocka_unit_test(test_body_is_matched_within_bounds),
        cmocka_unit_test(test_each_request_looks_up_and_connects),
        cmocka_unit_test(test_a_kept_connection_that_breaks_is_not_retried),
        cmocka_unit_test(test_sockets_close_on_exec),
        cmocka_unit_test(test_names_that_fail_or_hang),
        cmocka_unit_test(test_want_of_descriptors_is_not_the_services_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
