#include "controller/notify/notice.h"

#include "common/protocol.h"
#include "controller/notify/errand.h"
#include "tests/unit/controller/support.h"

#define MARKUP "<!channel> <https://a.example|b> & <img src=x>\n"

static Notice notice_with(const char *text)
{
    return (Notice){WEBHOOK_ABORT,
                    text,
                    text,
                    text,
                    text,
                    text,
                    .started = 1000,
                    .now = 2000,
                    .verdict = VERDICT_ABORTED,
                    .reason = text};
}

static void test_names_and_reasons_stay_text(G_GNUC_UNUSED void **state)
{
    const Notice notice = notice_with(MARKUP "\xff");
    g_autoptr(json_t) slack = notice_to_json(&notice, WEBHOOK_SLACK);
    g_autofree char *dump = json_dumps(slack, 0);
    assert_null(strpbrk(dump, "<>"));
    assert_non_null(strstr(dump, "&lt;!channel&gt; &lt;https://a.example|b&gt; &amp; "));

    g_autoptr(json_t) grafana = notice_to_json(&notice, WEBHOOK_GRAFANA);
    g_autoptr(GString) text = g_string_new(message_text(grafana, "text"));
    assert_int_equal(g_string_replace(text, "<br>", "", 0), 2);
    assert_null(strpbrk(text->str, "<>"));

    g_autoptr(json_t) plain = notice_to_json(&notice, WEBHOOK_JSON);
    assert_true(g_str_has_prefix(message_text(plain, "reason"), MARKUP));
}

static void test_slack_blocks_are_verbatim_and_fit(G_GNUC_UNUSED void **state)
{
    g_autofree char *text = g_strnfill(10000, '&');
    const Notice notice = notice_with(text);
    g_autoptr(json_t) slack = notice_to_json(&notice, WEBHOOK_SLACK);
    const json_t *blocks = json_object_get(slack, "blocks");
    assert_int_equal(json_array_size(blocks), 3);
    for (size_t i = 0; i < 3; i++) {
        const json_t *block = json_array_get(blocks, i);
        const json_t *words = i < 2 ? json_object_get(block, "text")
                                    : json_array_get(json_object_get(block, "elements"), 0);
        assert_true(json_is_true(json_object_get(words, "verbatim")));
        assert_in_range(g_utf8_strlen(message_text(words, "text"), -1), 1, 3000);
    }
}

static void test_only_loopback_counts_as_loopback(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *url;
        UrlTraits traits;
    } cases[] = {
        {"http://127.0.0.1:1/", {false, true, true}},
        {"HTTPS://LocalHost", {true, true, true}},
        {"http://[::1]:1", {false, true, true}},
        {"http://127.0.0.1.example", {false, false, true}},
        {"http://localhost.example", {false, false, true}},
        {"http://127.0.0.1@a.example", {false, false, false}},
        {"http://a.example#@127.0.0.1", {false, false, false}},
        {"http://192.0.2.1", {false, false, true}},
    };
    UrlTraits traits;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        assert_true(url_inspect(cases[i].url, &traits, NULL));
        assert_memory_equal(&traits, &cases[i].traits, sizeof traits);
    }
    assert_false(url_inspect("file:///etc/hostname", &traits, NULL));
    assert_false(url_inspect("localhost:1", &traits, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_names_and_reasons_stay_text),
        cmocka_unit_test(test_slack_blocks_are_verbatim_and_fit),
        cmocka_unit_test(test_only_loopback_counts_as_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
