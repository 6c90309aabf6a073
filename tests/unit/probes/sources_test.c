/* The `prometheus` and `metrics` probes, against replies that a real server would not give. */
#include <math.h>

#include "common/document.h"
#include "tests/unit/probes/recorder.h"
#include "tests/unit/probes/server.h"

#define OK "HTTP/1.1 200 OK\r\n\r\n"
#define OPEN_METRICS "HTTP/1.1 200 OK\r\nContent-Type: application/openmetrics-text; v=1\r\n\r\n"
#define RESULT(type, result, rest)                                                                 \
    OK "{\"status\":\"success\",\"data\":{\"resultType\":\"" type "\",\"result\":" result "}" rest \
       "}"
#define PAGE                                                                                       \
    OK "# TYPE hits counter\nhits_more 9\nhits{code=\"200\",path=\"/a}\\\"\\\\\"} 1.5e1 "          \
       "1700000000\n"                                                                              \
       "hits{code=\"500\",} 2 # {trace=\"x\"} 1\n\n  hits { code = \"503\" }\t4\nodd NaN\n"

typedef struct {
    const char *query, *reply;
    const char *detail; /* a part of it, or NULL for a value */
    double value;
} Case;

static ProbeSpec *load(const char *kind, int port, const char *query, GError **error)
{
    g_autofree char *text =
        g_strdup_printf("%s: http://127.0.0.1:%d/sub/?a=b\nrate: 20/s\ntimeout: 5s\nquery: |\n  %s",
                        kind, port, query);
    g_autoptr(Node) map = document_parse("probe.yaml", text, strlen(text), NULL);
    return probe_spec_load(map, error);
}

static void assert_case(const char *kind, const Case *expected, ServerHabit habit)
{
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Server) server = server_new(loop, expected->reply, habit);
    g_autoptr(ProbeSpec) spec = load(kind, server->port, expected->query, NULL);
    assert_int_equal(spec->measures, MEASURES_VALUE);
    g_autoptr(Recorder) recorder = recorder_new(loop, spec);
    Sample sample = recorder_await(recorder, 0);
    const char *detail = sample.detail ? sample.detail : "";
    bool right = expected->detail
                     ? sample.outcome == SAMPLE_MISSING && strstr(detail, expected->detail)
                     : sample.outcome == SAMPLE_OK && sample.value == expected->value;
    if (!right)
        fail_msg("%s of %s gave %g: %s", expected->query, expected->reply, sample.value, detail);
    if (g_str_equal(kind, "prometheus"))
        assert_non_null(strstr(server->received->str, "GET /sub/api/v1/query?a=b&query=a%2Bb "));
}

static void test_prometheus_names_what_is_wrong(G_GNUC_UNUSED void **state)
{
    const char *const cases[][2] = {
        {RESULT("scalar", "[1,\"2.5\"]", ""), NULL},
        {RESULT("vector", "[{\"value\":[1,\"2.5\"]}]", ",\"warnings\":[\"PromQL info\"]"), NULL},
        {RESULT("scalar", "[1,\"2.5\"]", ",\"warnings\":[\"store down\"]"), "partial: store down"},
        {RESULT("scalar", "[1,\"+Inf\"]", ""), "+Inf"},
        {RESULT("vector", "[{\"histogram\":[1,{}]}]", ""), "no number"},
        {OK "{\"status\":\"success\",\"data\":{\"resultType\":\"scalar\",\"result\":[1,\"2",
         "JSON is cut short"},
        {"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n{", "reply cut short"},
        {"HTTP/1.1 500 No\r\n\r\nsorry", "status 500"},
        {OK "{\"status\":\"error\",\"error\":\"a\\u001b[2J\"}",
         "error reply, status 200: a\\x1b[2J"},
        {OK "<html>", "not from Prometheus"},
        {"", "connection closed"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_case("prometheus", &(Case){"a+b", cases[i][0], cases[i][1], 2.5}, THEN_CLOSE);
    assert_case("prometheus", &(Case){"a+b", OK, .detail = "over 1 MiB"}, THEN_FLOOD);
}

static void test_a_page_gives_its_value(G_GNUC_UNUSED void **state)
{
    const Case cases[] = {
        {"hits{code=\"200\"}", PAGE, .value = 15},
        {"hits{path=\"/a}\\\"\\\\\"}", PAGE, .value = 15},
        {"sum(hits)", PAGE, .value = 21},
        {"sum (hits{code=~'5\\d+'})", PAGE, .value = 6},
        {"hits{code!~\"50|2..\", code!=\"500\", path=\"\"}", PAGE, .value = 4},
        {"sum", OK "\xef\xbb\xbfsum -3\r\n", .value = -3},
        {"up", OPEN_METRICS "up 1\n# EOF", .value = 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_case("metrics", &cases[i], THEN_CLOSE);
}

static void test_a_page_names_what_is_wrong(G_GNUC_UNUSED void **state)
{
    const char *const cases[][3] = {
        {"hits", PAGE, "3 series match"},
        {"sum(hit)", PAGE, "no series named hit"},
        {"sum(hits{code=\"404\"})", PAGE, "has those labels"},
        {"odd", PAGE, "NaN"},
        {"up", OK "up 12", "no line break"},
        {"up", OPEN_METRICS "up 1\n", "# EOF"},
        {"up", OK "up 1,5\n", "line 1 "},
        {"up", OK "up\t\n7\n", "line 1 "},
        {"up", OK "up 1\n<html>", "line 2 "},
        {"sum(up)", OK "up{a=\"1\",b=\"2\"} 1\nup{b=\"2\",a=\"1\"} 1\n", "repeats a series"},
        {"up", "HTTP/1.1 500 No\r\n\r\nup 1\n", "status 500"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_case("metrics", &(Case){cases[i][0], cases[i][1], .detail = cases[i][2]},
                    THEN_CLOSE);
    assert_case("metrics", &(Case){"up", OK "up 1\n", .detail = "over 8 MiB"}, THEN_FLOOD);
}

static void test_other_promql_is_refused(G_GNUC_UNUSED void **state)
{
    const char *const queries[] = {"rate(a[1m])", "sum by (b) (a)", "a / b",
                                   "a{b=1}",      "a{b=\"",         "sum(a",
                                   "a{b=~\"(\"}", "rate(sum(a))",   "{a=\"b\"}"};
    for (size_t i = 0; i < G_N_ELEMENTS(queries); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(load("metrics", 1, queries[i], &error));
        assert_non_null(strstr(error->message, "probe.yaml:4:"));
    }
}

/* One series gains 10, one begins again and reaches 3, and one is new at 2. */
static void test_a_rate_survives_a_reset(G_GNUC_UNUSED void **state)
{
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Server) server = server_new(loop, OK "n{a=\"1\"} 100\nn{a=\"2\"} 500\n", THEN_CLOSE);
    g_autoptr(ProbeSpec) spec = load("metrics", server->port, "sum(rate(n))", NULL);
    spec->rate = 2;
    g_autoptr(Recorder) recorder = recorder_new(loop, spec);
    Sample first = recorder_await(recorder, 0);
    assert_int_equal(first.outcome, SAMPLE_IDLE);
    server->reply = OK "n{a=\"2\"} 3\nn{a=\"3\"} 2\nn{a=\"1\"} 110\n";
    Sample second = recorder_await(recorder, 1);
    assert_true(second.value * (double)(second.end - first.start) >= 15.0 * SECOND);
    assert_true(second.value * (double)(second.start - first.end) <= 15.0 * SECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_prometheus_names_what_is_wrong),
        cmocka_unit_test(test_a_page_gives_its_value),
        cmocka_unit_test(test_a_page_names_what_is_wrong),
        cmocka_unit_test(test_other_promql_is_refused),
        cmocka_unit_test(test_a_rate_survives_a_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
