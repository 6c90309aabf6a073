#include "tests/unit/common/support.h"

static void assert_refused(const char *text, size_t length, const char *part)
{
    GError *error = NULL;
    assert_null(document_parse("test.yaml", text, length, &error));
    assert_error(&error, ERROR_INVALID, part);
}

TEST(reads_files_as_they_are_saved)
{
    static const char *const texts[] = {
        "a: 1\nb: [x]\n",
        "\xef\xbb\xbf---\r\na: \"1\"\r\nb:\r\n- x\r\n",
        "{\n\t\"a\": 1,\n\t\"b\": [\"x\"]\n}",
        "# note\n---\na: !!str 1\nb: [x]\n---\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(Node) node = yaml_parse(texts[i]);
        assert_json(node_to_json(node), "{'a':'1','b':['x']}");
    }
    g_autoptr(Node) little = document_parse("f", "\xff\xfe[\0x\0]\0", 8, NULL);
    g_autoptr(Node) big = document_parse("f", "\xfe\xff\0[\0x\0]", 8, NULL);
    assert_json(node_to_json(little), "['x']");
    assert_json(node_to_json(big), "['x']");
    g_autoptr(Node) json = yaml_parse("{\"a\": \"\\u00e9\\uD83D\\udc68 \\\\ud83d\\\\udc68\"}");
    assert_string_equal(node_get(json, "a")->text, "\u00e9\U0001f468 \\ud83d\\udc68");
    g_autoptr(Node) plain = yaml_parse("a: \\ud83d\\udc68");
    assert_string_equal(node_get(plain, "a")->text, "\\ud83d\\udc68");
    g_autoptr(Node) empty = yaml_parse("# nothing\n");
    assert_true(node_is_empty(empty));
}

TEST(own_keys_win_over_merged_ones)
{
    g_autoptr(Node) node =
        yaml_parse("- &a {x: 1, y: 1}\n- {<<: [&b {y: 2, z: 2}, *a], x: 3}\n- *b");
    assert_json(node_to_json(node),
                "[{'x':'1','y':'1'},{'x':'3','y':'2','z':'2'},{'y':'2','z':'2'}]");
}

TEST(names_the_cause)
{
    static const Case cases[] = {
        {"a: 1\na: 2", "test.yaml:2:1: repeated key 'a', first given at line 1\n  a: 2\n  ^"},
        {"a:\n\tb: 1", "tabs"},
        {"a:\n  b: 1\n\tc: 2", "tabs"},
        {"a:\u00a0x\nb: 1", "1:1: this line has a no-break space"},
        {"a: 1\nb:\u00a0x\nc: 1", "2:1: this line has a no-break space"},
        {"```yaml\na: 1\n```", "1:1: this line is a Markdown fence"},
        {"a: 1\n---\nb: 2", "2:1: a second document"},
        {"a: \"x\\0y\"", "NUL"},
        {"a: caf\xe9", "1:7: a byte that is not UTF-8"},
        {"a: \033[2J", "a: \\x1b[2J"},
        {"a: &a [*a]", "no anchor"},
        {"a: !x", "tags"},
        {"<<: 1", "<< takes a map"},
        {"a: \"open\nb: 1", "starts at line 1"},
        {"peer: [::1]:80", "needs quotes"},
        {"peer: [::1]", "needs quotes"},
        {"peer: [fd00::1]:80", "needs quotes"},
        {"- [fd00::1]:80", "needs quotes"},
        {"{peer: ${x}}", "needs quotes"},
        {"peer: [:80]", "needs quotes"},
        {"names: *.example.com", "needs quotes"},
        {"names: *example", "needs quotes"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i].input, strlen(cases[i].input), cases[i].expected);
    assert_refused("a: 1\n\0b: 2", 10, "2:1: a NUL byte");
}

TEST(the_caret_lines_up)
{
    GError *error = NULL;
    g_autoptr(Node) node = yaml_parse("x: 1\r\n\u00e9\u65e5:\tv");
    node_set_error(&error, node->children->pdata[1], "bad \n");
    assert_error(&error, ERROR_INVALID, "test.yaml:2:5: bad \\x0a\n  \u00e9\u65e5:\tv\n      \t^");

    g_autofree char *text = repeated("[", "a, ", 5000, "here]");
    g_autoptr(Node) wide = yaml_parse(text);
    node_set_error(&error, wide->children->pdata[5000], "%s", text);
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", 0);
    assert_in_range(strlen(error->message), 0, 1000);
    assert_string_equal(lines[1] + strlen(lines[2]) - 1, "here]");
    g_error_free(error);
}

TEST(refuses_input_past_the_limits)
{
    g_autofree char *closing = repeated("", "]", DOCUMENT_MAX_DEPTH, "");
    g_autofree char *deepest = repeated("&a ", "[", DOCUMENT_MAX_DEPTH, closing);
    node_free(yaml_parse(deepest));
    g_autofree char *deep = repeated("", "[", 1000000, "");
    assert_refused(deep, strlen(deep), "1:65: nested more than 64");
    g_autofree char *by_alias = repeated("- &a ", "[", DOCUMENT_MAX_DEPTH - 1, closing + 1);
    g_autofree char *stacked = g_strconcat(by_alias, "\n- [*a]", NULL);
    assert_refused(stacked, strlen(stacked), "2:4: nested more than 64");

    g_autofree char *large = repeated("#", " ", DOCUMENT_MAX_BYTES, "");
    assert_refused(large, strlen(large), "larger than 1 MiB");
    node_free(yaml_parse(large + 1));
    g_autofree char *tags = repeated("", "%TAG !a! b\n", 1000, "---");
    assert_refused(tags, strlen(tags), "%TAG");
}

TEST(refuses_explosions)
{
    g_autoptr(GString) laughs = g_string_new("- &a0 [x]\n");
    for (int i = 0; i < 40; i++)
        g_string_append_printf(laughs, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    assert_refused(laughs->str, laughs->len, "aliases expand");

    g_autofree char *anchor = repeated("[&a ", "x", 500000, "");
    g_autofree char *heavy = repeated(anchor, ", *a", 1000, "]");
    assert_refused(heavy, strlen(heavy), "aliases expand");

    GError *error = NULL;
    g_autofree char *uses = repeated("", "${a}", 1000, "");
    g_autoptr(Node) node = node_new_scalar(uses);
    g_autoptr(Node) vars = node_new_map();
    node_set(vars, "a", node_new_scalar(anchor));
    assert_false(document_expand(node, vars, &error));
    assert_error(&error, ERROR_INVALID, "variables expand");
}

/* Were any step quadratic, this would take minutes. */
TEST(copes_with_a_huge_map)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (int i = 0; i < 100000; i++)
        g_string_append_printf(text, "k%d: v\n", i);
    gint64 start = g_get_monotonic_time();
    g_autoptr(Node) vars = yaml_parse(text->str);
    g_autoptr(json_t) json = node_to_json(vars);
    g_autoptr(Node) back = node_from_json(json);
    assert_int_equal(back->children->len, 100000);
    g_autofree char *uses = repeated("", "${k99999}", 100000, "");
    g_autoptr(Node) node = node_new_scalar(uses);
    assert_true(document_expand(node, vars, NULL));
    assert_int_equal(strlen(node->text), 100000);
    assert_true(g_get_monotonic_time() - start < 20L * G_USEC_PER_SEC);
}

TEST(expands_variables_once)
{
    GError *error = NULL;
    g_autoptr(Node) node = yaml_parse("vars: {host: '${port}', port: 80}\n"
                                      "a: ['${host}:${port}', '$${host} $5']");
    assert_true(document_expand(node, node_get(node, "vars"), NULL));
    assert_json(node_to_json(node_get(node, "a")), "['${port}:80','${host} $5']");

    g_autoptr(Node) misspelt = yaml_parse("a: ${hots}");
    assert_false(document_expand(misspelt, node_get(node, "vars"), &error));
    assert_error(&error, ERROR_INVALID, "1:4: unknown variable 'hots'; did you mean 'host'?");
    g_autoptr(Node) open = yaml_parse("a: ${host");
    assert_false(document_expand(open, NULL, &error));
    assert_error(&error, ERROR_INVALID, "no closing");
}

TEST(loads_from_pipes_and_devices)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "a: 1", 4), 4);
    close(ends[1]);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", ends[0]);
    g_autoptr(Node) node = document_load(path, NULL);
    close(ends[0]);
    assert_json(node_to_json(node), "{'a':'1'}");

    GError *error = NULL;
    assert_null(document_load("/dev/zero", &error));
    assert_error(&error, ERROR_INVALID, "larger than");
    assert_null(document_load("/", &error));
    assert_error(&error, ERROR_INVALID, "cannot read /: Is a directory");
}

TEST(replacing_a_key_keeps_its_place)
{
    g_autoptr(json_t) json = json_loads("{\"a\": 0.1, \"b\": true, \"c\": null}", 0, NULL);
    g_autoptr(Node) map = node_from_json(json);
    node_set(map, "b", node_new_scalar("x"));
    assert_json(node_to_json(map), "{'a':'0.1','b':'x','c':''}");
}

TEST(long_text_reads_back_as_it_was_written)
{
    static const char *const starts[] = {"", " ", "a\n", "a\n  ", "a\n\n ", "a\n\t"};
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++) {
        g_autofree char *prose = repeated(starts[i], "some  words ", 20, "end");
        g_autoptr(json_t) before = json_pack("{ss}", "description", prose);
        g_autofree char *text = document_format(before);
        g_autoptr(Node) node = document_parse("f", text, strlen(text), NULL);
        g_autoptr(json_t) after = node_to_json(node);
        assert_true(json_equal(before, after));
    }
}

TEST(damaged_files_parse_or_give_a_position)
{
    static const char sample[] =
        "a: &x {b: [1, 'c'], d: \"${e}\"}\nf:\n  - <<: *x\n    g: |\n      h\n";
    static const char damage[] = "\t\n\r []{}:,-&*!|>'\"%#?\\\0\xc2\x85\xff";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int i = 0; i < 5000; i++) {
        g_autofree char *text = g_strdup(sample);
        for (int hits = 0; hits <= i % 4; hits++)
            text[g_rand_int(random) % (sizeof sample - 1)] =
                damage[g_rand_int(random) % (sizeof damage - 1)];
        g_autoptr(GError) error = NULL;
        g_autoptr(Node) node = document_parse("f", text, sizeof sample - 1, &error);
        assert_true(node || g_regex_match_simple("^f:\\d+:\\d+: .+\n.+\n\\s+\\^$", error->message,
                                                 G_REGEX_NEWLINE_LF, 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_files_as_they_are_saved),
        cmocka_unit_test(own_keys_win_over_merged_ones),
        cmocka_unit_test(names_the_cause),
        cmocka_unit_test(the_caret_lines_up),
        cmocka_unit_test(refuses_input_past_the_limits),
        cmocka_unit_test(refuses_explosions),
        cmocka_unit_test(copes_with_a_huge_map),
        cmocka_unit_test(expands_variables_once),
        cmocka_unit_test(loads_from_pipes_and_devices),
        cmocka_unit_test(replacing_a_key_keeps_its_place),
        cmocka_unit_test(long_text_reads_back_as_it_was_written),
        cmocka_unit_test(damaged_files_parse_or_give_a_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
