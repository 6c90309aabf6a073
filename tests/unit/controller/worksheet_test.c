#include "controller/fmea/csv_text.h"
#include "controller/fmea/worksheet.h"
#include "tests/unit/controller/support.h"

#define HEADER "component,failure mode,effect,severity,occurrence,detection\n"
#define ROWS "café,slow,\"late,\nor lost\",7,5,10\ncafé,down,,9,1,2\n"
#define YAML_MODE "- {component: a, failure_mode: b, occurrence: 1, detection: 1"

static Worksheet *require_bytes(const char *path, const char *text, size_t length)
{
    g_autoptr(GError) error = NULL;
    Worksheet *worksheet = worksheet_parse(path, text, length, &error);
    if (!worksheet)
        fail_msg("%s\nin:\n%.400s", error->message, text);
    return worksheet;
}

static Worksheet *require(const char *path, const char *text)
{
    return require_bytes(path, text, strlen(text));
}

static FailureMode *mode_at(const Worksheet *worksheet, size_t index)
{
    assert_true(index < worksheet->modes->len);
    return &g_array_index(worksheet->modes, FailureMode, index);
}

static void assert_same_modes(const Worksheet *one, const Worksheet *other)
{
    assert_int_equal(one->modes->len, other->modes->len);
    for (size_t i = 0; i < one->modes->len; i++) {
        g_autoptr(json_t) left = params_describe(failure_mode_params, mode_at(one, i));
        g_autoptr(json_t) right = params_describe(failure_mode_params, mode_at(other, i));
        g_autofree char *got = json_dumps(left, 0), *expected = json_dumps(right, 0);
        assert_string_equal(got, expected);
    }
}

static void assert_refused(const char *path, const char *text, const char *part)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Worksheet) worksheet = worksheet_parse(path, text, strlen(text), &error);
    assert_null(worksheet);
    assert_int_equal(error_code(error), ERROR_INVALID);
    assert_contains(error->message, part);
}

static void test_a_clean_sheet(void **state G_GNUC_UNUSED)
{
    g_autoptr(Worksheet) worksheet = require("a.csv", "Shop, tier 0\nby us\n\n" HEADER ROWS);
    assert_string_equal(worksheet->title, "Shop, tier 0");
    assert_string_equal(worksheet->path, "a.csv");
    assert_int_equal(worksheet->modes->len, 2);
    assert_string_equal(mode_at(worksheet, 0)->component, "café");
    assert_string_equal(mode_at(worksheet, 0)->effect, "late,\nor lost");
    assert_int_equal(failure_mode_rpn(mode_at(worksheet, 0)), 350);
    assert_null(mode_at(worksheet, 1)->effect);
    assert_int_equal(mode_at(worksheet, 1)->row, 6);
}

static void test_saved_forms_read_the_same(void **state G_GNUC_UNUSED)
{
    static const char *const forms[] = {
        "\xef\xbb\xbf" HEADER ROWS,
        HEADER "caf\xe9,slow,\"late,\nor lost\",7,5,10\r\ncaf\xe9\xa0,down,,9,1,2\r\n",
        "sep=;\r\nItem;Potential Failure Mode;Potential Effect(s) of Failure;S;O;D\r\n"
        "café;slow;\"late,\r\nor lost\";7,0;5,00;10\r\n;down;;9;1;2",
        "Risks; all, of them\r\rCOMPONENT\tFailure_Mode\tEffects\tSev\tOcc.\tDetection (1-10)\r"
        "café\tslow\t\"late,\ror lost\"\t 7 \t5.0\t10\r\t\t\t\t\t\r\tdown\t\t9\t1\t2\r",
        "Item #,D,O,S,RPN,Proposed severity,Effect,Failure mode,Component,\n"
        "1,10,5,7,1,3,\"late,\nor lost\",slow,café\u00a0,3.5\" disk\n2,2,1,9,,,,down\n3,,,,0\n",
        "Shop\n" HEADER "café, slow, \"late,\nor lost\" ,7,5,10,,\n\nShop\n"
        "D,O,S,Item,Failure\n2,1,9,café,down\n" HEADER,
        "# risks\ntitle: Shop\nmodes:\n- &first\n  component: café\n  Failure Mode: slow\n"
        "  effect: |\n    late,\n    or lost\n  S: 7.0\n  O: '5'\n  D: 10\n  cause:\n"
        "- {<<: *first, Failure Mode: down, effect: null, S: 9, O: 1, D: 2}\n",
        "- {component: café, failure_mode: slow, effect: \"late,\\nor lost\", s: 7, o: 5, d: 10}\n"
        "- {component: café, failure_mode: down, severity: 9, occurrence: 1, detection: 2}\n",
    };
    g_autoptr(Worksheet) clean = require("a.csv", HEADER ROWS);
    for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
        g_autoptr(Worksheet) worksheet = require("pipe", forms[i]);
        assert_same_modes(worksheet, clean);
    }
    size_t length;
    g_autofree char *wide = g_convert(HEADER ROWS, -1, "UTF-16", "UTF-8", NULL, &length, NULL);
    g_autoptr(Worksheet) worksheet = require_bytes("a.csv", wide, length);
    assert_same_modes(worksheet, clean);
}

/* A tag keeps the second from being read the quick way. */
static void test_both_ways_through_yaml_agree(void **state G_GNUC_UNUSED)
{
    g_autoptr(Worksheet) plain = require("a.yml", "title: Shop\nmodes:\n" YAML_MODE ", S: 3}");
    g_autoptr(Worksheet) tagged =
        require("a.yml", "modes:\n\n" YAML_MODE ", S: 3}\ntitle: !!str Shop");
    assert_same_modes(plain, tagged);
    assert_string_equal(plain->title, "Shop");
    assert_string_equal(tagged->title, "Shop");
    assert_int_equal(mode_at(plain, 0)->row, 3);
    assert_int_equal(mode_at(tagged, 0)->row, 3);
}

static void test_bad_scores_name_row_and_column(void **state G_GNUC_UNUSED)
{
    static const char *const scores[] = {"",    "0",   "11",    "-3",   "7.5", "7,5",
                                         "1e1", "7 8", "1,000", "high", "7.",  "4294967303"};
    for (size_t i = 0; i < G_N_ELEMENTS(scores); i++) {
        g_autofree char *text =
            g_strdup_printf("sep=,\r\nShop\r\n\r\n" HEADER ROWS "a,b,,1,\"%s\",1", scores[i]);
        assert_refused("a.csv", text, "a.csv: row 6, column E: occurrence is ");
    }
    assert_refused("a.yml", "\n" YAML_MODE ",\n  severity: 11}", "a.yml:3:13: severity is '11'");
    assert_refused("a.yml", "\n" YAML_MODE "}", "a.yml:2:3: severity is missing");
}

static void test_what_is_unclear_is_named(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"a.csv", "", "no header"},
        {"a.csv", "Item;Failure;S;O\n", "row 1: the header has no column for detection"},
        {"a.csv", "Item,Failure,S,O,D,S (after)\n", "columns C ('S') and F ('S (after)')"},
        {"a.csv", HEADER ",b,,1,1,1\n", "row 2, column A: component is missing"},
        {"a.csv", HEADER "a,,,1,1,1\n", "row 2, column B: failure_mode is missing"},
        {"a.csv", HEADER "a,b,c,1,2,3,4\n", "row 2: 7 cells under a header of 6"},
        {"a.csv", HEADER "a,b,\"c,1,1,1\n", "row 2, column C: a quote"},
        {"a.csv", HEADER "a,b,\"c,1,1,1\na,b,\"c\",1,1,1\n", "row 2, column C: a quote"},
        {"a.csv", "\"Shop\n" HEADER, "row 1, column A: a quote"},
        {"a.csv", HEADER "é,caf\xe9,,1,1,1\n", "a byte that is not UTF-8"},
        {"a.csv", HEADER "caf\x81,b,,1,1,1\n", "a.csv:2:4: a byte that is not UTF-8"},
        {"a.yml", "title: caf\xe9\nmodes: []\n", "a byte that is not UTF-8"},
        {"a.csv", "Item,Failure,S,O,D,Experience,Expirement\n", "column G: unknown heading"},
        {"a.csv", HEADER "a,b,,\x1b[2J,1,1\n", "'\\x1b[2J'"},
        {"a.ods", "PK\3\4", "save the sheet as CSV"},
        {"a.yml", "title: Shop\n", "missing key 'modes'"},
        {"a.yml", "modes: []\nmodes: []\n", "repeated key 'modes'"},
        {"a.yml", "modes: []\n---\nmodes: []\n", "a second document"},
        {"a.yml", YAML_MODE ", severity: !x 1}", "tags are not supported"},
        {"a.yml", YAML_MODE ", severity: \"1\\0\"}", "NUL"},
        {"a.yml", "modes: 3\n", "expected a list"},
        {"a.yml", "- a\n", "expected a failure mode"},
        {"a.yml", YAML_MODE ", severty: 1}", "'severity'"},
        {"a.yml", YAML_MODE ", severity: [1]}", "expected one value"},
        {"a.yml", YAML_MODE ", severity: 1, S: 2}", "both give the severity"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], cases[i][1], cases[i][2]);
}

static void test_limits(void **state G_GNUC_UNUSED)
{
    g_autofree char *rows = repeated(HEADER, "a,b,,1,1,1\n", WORKSHEET_MAX_ROWS + 1, "");
    assert_refused("a.csv", rows, "row 100002, column A: more than 100000 failure modes");
    g_autofree char *columns = repeated(HEADER, ",", CSV_MAX_COLUMNS, "");
    assert_refused("a.csv", columns, "row 2: more than 16384 columns");
    g_autofree char *name = repeated(HEADER, "a", 501, "");
    assert_refused("a.csv", name, "component is longer");

    g_autoptr(GError) error = NULL;
    assert_null(worksheet_load("/dev/zero", &error));
    assert_contains(error->message, "larger than 32 MiB");

    g_autofree char *yaml =
        repeated("", YAML_MODE ", severity: 1, effect: orders wait and miss the latency promise}\n",
                 10000, "");
    assert_true(strlen(yaml) > 1 << 20);
    g_autoptr(Worksheet) worksheet = require("a.yaml", yaml);
    assert_int_equal(mode_at(worksheet, 9999)->row, 10000);
}

static void test_formulas_are_guarded(void **state G_GNUC_UNUSED)
{
    static const char *const cells[] = {"=1", " @a ", "\tb", "a;-1", "'+1", "it's a-b", "\r"};
    g_autoptr(GString) line = g_string_new(NULL);
    csv_add_line(line, cells, G_N_ELEMENTS(cells));
    assert_string_equal(line->str,
                        "\"'=1\",\"' @a \",\"'\tb\",\"a;'-1\",\"''+1\",it's a-b,\"'\r\"\n");
    for (size_t i = 0; i < G_N_ELEMENTS(cells); i++) {
        g_autoptr(GString) csv = g_string_new(HEADER);
        csv_add_line(csv, (const char *[]){"a", "b", cells[i], "1", "1", "1"}, 6);
        g_autoptr(Worksheet) worksheet = require("a.csv", csv->str);
        assert_string_equal(mode_at(worksheet, 0)->effect, cells[i]);
    }
}

/* With no blanks at its ends and no CRLF, which reading does not keep. */
static char *random_text(GRand *random)
{
    static const char *const parts[] = {"=",  "+",  "-",   "@", "'", "\"", ",",      ";",
                                        "\t", "\n", "\rx", " ", "é", "7",  "\u00a0", "sep="};
    g_autoptr(GString) text = g_string_new(NULL);
    for (int left = g_rand_int_range(random, 1, 9); left > 0; left--)
        g_string_append(text, parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))]);
    const char *trimmed = csv_trim(text->str);
    return g_strdup(*trimmed ? trimmed : "x");
}

static Worksheet *random_worksheet(GRand *random)
{
    g_autofree char *title = g_rand_boolean(random) ? random_text(random) : NULL;
    Worksheet *worksheet = worksheet_new(title);
    g_array_set_size(worksheet->modes, g_rand_int_range(random, 0, 4));
    ARRAY_FOREACH (FailureMode, mode, worksheet->modes)
        for (const Param *param = failure_mode_params; param->type; param++) {
            if (param->type == &param_integer)
                G_STRUCT_MEMBER(int64_t, mode, param->offset) = g_rand_int_range(random, 1, 11);
            else if (param->flags & PARAM_REQUIRED || g_rand_boolean(random))
                G_STRUCT_MEMBER(char *, mode, param->offset) = random_text(random);
        }
    return worksheet;
}

static void test_any_sheet_reads_back(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1949);
    g_autoptr(GRegex) formula = g_regex_new("(^|[;\t\r\n])[ \"\u00a0]*[-=+@]", 0, 0, NULL);
    for (int round = 0; round < 3000; round++) {
        g_autoptr(Worksheet) written = random_worksheet(random);
        g_autoptr(GString) csv = worksheet_to_csv(written);
        if (g_regex_match(formula, csv->str, 0, NULL))
            fail_msg("a formula in:\n%s", csv->str);
        g_autoptr(Worksheet) read = require("a.csv", csv->str);
        assert_string_equal(read->title ? read->title : "", written->title ? written->title : "");
        assert_same_modes(read, written);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_clean_sheet),
        cmocka_unit_test(test_saved_forms_read_the_same),
        cmocka_unit_test(test_both_ways_through_yaml_agree),
        cmocka_unit_test(test_bad_scores_name_row_and_column),
        cmocka_unit_test(test_what_is_unclear_is_named),
        cmocka_unit_test(test_limits),
        cmocka_unit_test(test_formulas_are_guarded),
        cmocka_unit_test(test_any_sheet_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
