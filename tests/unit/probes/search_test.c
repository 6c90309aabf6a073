#include "probes/search.h"
#include "tests/unit/checks.h"

typedef enum { MISSED, MATCHED, UNJUDGED } Finding;

static Finding finding_of(const char *expression, const char *text)
{
    g_autoptr(GRegex) regex = g_regex_new(expression, 0, 0, NULL);
    Search *search = search_new(regex);
    bool unjudged = false;
    bool matches = search_matches(search, text, &unjudged);
    search_free(search);
    return unjudged ? UNJUDGED : matches ? MATCHED : MISSED;
}

static void test_it_matches_as_other_expressions_do(G_GNUC_UNUSED void **state)
{
    static const char *const expressions[] = {
        "ok$", "^ok\\z",     "(?m)^b$", "a.b",        "^\\w+$",
        "^.$", "(?i)\u00c9", "a\\Rb",   "(o)(k)|\\d", "^$",
    };
    static const char *const texts[] = {"ok",   "ok\r\n",   "ok\n",   "a\rb\r\nc",
                                        "a\vb", "a\u2028b", "\u00e9", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(expressions); i++)
        for (size_t j = 0; j < G_N_ELEMENTS(texts); j++)
            assert_int_equal(finding_of(expressions[i], texts[j]),
                             g_regex_match_simple(expressions[i], texts[j], 0, 0));
}

static void test_the_bound_is_on_the_whole_search(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) line = g_string_new(NULL);
    while (line->len < 65000)
        g_string_append(line, "{\"id\":7,\"done\":false},");
    assert_int_equal(finding_of("\"id\".*\"done\":true", line->str), UNJUDGED);
    assert_int_equal(finding_of("\\S+ done", line->str), UNJUDGED);
    assert_int_equal(finding_of("^.*\"done\":true", line->str), MISSED);
    assert_int_equal(finding_of("\"id\":\\d+,\"done\":true", line->str), MISSED);
    g_string_append(line, "{\"done\":true}");
    assert_int_equal(finding_of("\"id\".*?\"done\":true", line->str), MATCHED);
    assert_int_equal(finding_of("(?:abcdefgh){2000}", line->str), UNJUDGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_matches_as_other_expressions_do),
        cmocka_unit_test(test_the_bound_is_on_the_whole_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
