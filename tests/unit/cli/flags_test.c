#include "cli/flags.h"
#include "tests/unit/checks.h"

static const Param pulse_params[] = {
    {"active", &param_duration, .help = "on", .flags = PARAM_REQUIRED},
    {"idle", &param_duration, .help = "off", .flags = PARAM_REQUIRED},
    {0},
};

static const Param sample_params[] = {
    {"delay", &param_duration, .help = "how long", .flags = PARAM_REQUIRED | PARAM_RAMP},
    {"pid", &param_integer, .help = "whose", .flags = PARAM_LIST},
    {"dry_run", &param_flag, .help = "whether"},
    {"reply_body", &param_text, .help = "what"},
    {"pulse", &param_struct, .help = "when", .table = pulse_params},
    {"unlisted", .type = &param_flag},
    {0},
};

/* The values and the operands as JSON, or the error. */
static char *parse(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    g_autoptr(Node) map = node_new_map();
    g_autoptr(GArray) flags = flags_new();
    g_autoptr(GPtrArray) operands = g_ptr_array_new();
    g_autoptr(GError) error = NULL;
    flags_add_table(flags, "", sample_params, map, NULL);
    if (!flags_parse(flags, words, operands, &error) || !flags_require(flags, "it", &error)) {
        assert_int_equal(error_code(error), ERROR_INVALID);
        return g_strdup(error->message);
    }
    PTR_ARRAY_FOREACH (const char, operand, operands)
        node_set(map, operand, node_new_scalar("operand"));
    g_autoptr(json_t) json = node_to_json(map);
    return g_strdelimit(json_dumps(json, JSON_COMPACT), "\"", '\'');
}

static void test_spellings(G_GNUC_UNUSED void **state)
{
    const char *const cases[][2] = {
        {"--delay 1s", "{'delay':'1s'}"},
        {"--delay=1s..2s --reply_body=--a=b", "{'delay':'1s..2s','reply_body':'--a=b'}"},
        {"--delay 1s --reply-body -x", "{'delay':'1s','reply_body':'-x'}"},
        {"--dry-run file --delay 1s", "{'dry_run':'true','delay':'1s','file':'operand'}"},
        {"--pid 1 --delay 1s --pid=2 -- --pid 3", "{'pid':['1','2'],'delay':'1s'}"},
        {"--delay 1s --pulse-active 2s --pulse_idle 3s",
         "{'delay':'1s','pulse':{'active':'2s','idle':'3s'}}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *result = parse(cases[i][0]);
        assert_string_equal(result, cases[i][1]);
    }
}

static void test_errors_name_the_flag(G_GNUC_UNUSED void **state)
{
    const char *const cases[][2] = {
        {"--dealy 1s", "unknown flag '--dealy'; did you mean '--delay'?"},
        {"--delay 300", "--delay: "},
        {"--pid 1 --pid x", "--pid: "},
        {"--pulse-idle 3", "--pulse-idle: "},
        {"--dry-run=perhaps", "--dry-run: "},
        {"--delay", "--delay needs a value"},
        {"--delay --dry-run", "--delay needs a value"},
        {"--delay 1s --delay 2s", "--delay is given twice"},
        {"--pid 1", "it needs --delay DURATION"},
        {"--delay 1s --pulse-active 1s", "it needs --pulse-idle DURATION"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *result = parse(cases[i][0]);
        assert_contains(result, cases[i][1]);
    }
}

static void test_a_hidden_flag_is_not_suggested(G_GNUC_UNUSED void **state)
{
    g_autofree char *result = parse("--unlistde");
    assert_null(strstr(result, "--unlisted"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_spellings),
        cmocka_unit_test(test_errors_name_the_flag),
        cmocka_unit_test(test_a_hidden_flag_is_not_suggested),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
