#include "common/document.h"
#include "tests/unit/probes/recorder.h"

static ProbeSpec *load(const char *text, GError **error)
{
    g_autoptr(Node) map = document_parse("probe.yaml", text, strlen(text), NULL);
    assert_non_null(map);
    return probe_spec_load(map, error);
}

static void test_defaults(G_GNUC_UNUSED void **state)
{
    g_autoptr(ProbeSpec) spec = load("http: http://[::1]:8080/cart", NULL);
    assert_int_equal(spec->timeout, SECOND);
    assert_true(spec->rate == 10);
}

static void test_mistakes_are_located(G_GNUC_UNUSED void **state)
{
    const char *const cases[][2] = {
        {"http://a/", "names its kind"},
        {"rate: 1/s", "names its kind"},
        {"rate: 1/s\nhtpp: http://a/", "2:1: unknown kind of probe 'htpp'; did you mean 'http'?"},
        {"http: file:///etc/passwd", "1:7: expected a URL that starts with http://"},
        {"http: localhost:80", "starts with http://"},
        {"http: http:///a", "starts with http://"},
        {"http: http://a:99999/", "not a valid URL"},
        {"http: \"http://a/\\r\\nX: y\"", "line break"},
        {"http: http://a/\nmethod: \"GET / HTTP/1.1\\r\\n\"", "2:9: a method is one word"},
        {"http: http://a/\nheaders: {A: \"b\\r\\nC: d\"}", "2:14: a header's value"},
        {"http: http://a/\nheaders: {\"A\\nB\": c}", "2:11: a header's name"},
        {"http: http://a/\nheaders: A", "a map of headers"},
        {"http: http://a/\nexpect_status: [200, 20x]", "2:22: expected a status"},
        {"http: http://a/\nexpect_status: 600", "expected a status"},
        {"http: http://a/\nexpect_body: '('", "2:14:"},
        {"http: http://a/\nmethod: head\nexpect_body: a", "HEAD"},
        {"http: http://a/\nrate: 0/s", "2:7:"},
        {"http: http://a/\nrate: 0.0000000001/s", "2:7:"},
        {"http: http://a/\ntimeout: 0s", "2:10:"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(load(cases[i][0], &error));
        assert_int_equal(error_code(error), ERROR_INVALID);
        if (!strstr(error->message, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error->message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_mistakes_are_located),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
