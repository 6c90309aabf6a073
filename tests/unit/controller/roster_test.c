/* Inventories, and the command lines that they lead to. */
#include "common/document.h"
#include "controller/fleet/hosts/roster.h"
#include "tests/unit/controller/support.h"

static Roster *parse(const char *yaml, bool inventory, GError **error)
{
    g_autoptr(Node) document = document_parse("hosts.yaml", yaml, strlen(yaml), NULL);
    assert_non_null(document);
    return roster_from_node(document, "hosts.yaml", inventory, error);
}

static void each_way_gives_its_command_line(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"ssh: me@web", "|--|me@web|'squall'|agent|--stdio"},
        {"ssh: 'me@web:2222'", "|--|ssh://me@web:2222|"},
        {"ssh: 'me@fd00::1'", "|--|me@fd00::1|"},
        {"ssh: '[fd00::1]:22'", "|--|ssh://[fd00::1]:22|"},
        {"ssh: 'ssh://web'", "|--|ssh://web|"},
        {"ssh: web, sudo: true, squall: ~/it's $HOME", "|web|sudo|-n|--|'./it'\\''s $HOME'|agent|"},
        {"command: [docker, exec, -i, w], squall: /a b", "docker|exec|-i|w|/a b|agent|--stdio"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *yaml = g_strdup_printf("hosts: {web: {%s}}", cases[i][0]);
        g_autoptr(Roster) roster = parse(yaml, true, NULL);
        assert_non_null(roster);
        g_autofree char *line = g_strjoinv("|", ((Host *)roster->hosts->pdata[0])->argv);
        assert_contains(line, cases[i][1]);
        assert_null(roster->here->name);
        assert_int_equal(roster_span(roster), 2);
    }
}

static void mistakes_are_placed_and_explained(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"a: {ssh: -oProxyCommand=x}", "hosts.yaml:1:18: a destination cannot start with '-'"},
        {"a: {ssh: me@-x}", "cannot start with '-'"},
        {"a: {ssh: web -p 22}", "expected one destination"},
        {"a: {ssh: $(id)}", "expected one destination"},
        {"a: {command: docker exec}", "a list of words"},
        {"a: {command: ['']}", "must name a program"},
        {"a: {ssh: x, local: true}", "exactly one of"},
        {"a: ", "hosts.yaml:1:9: a needs exactly one of"},
        {"a: {local: true}, b: {local: true}", "a is the local host already"},
        {"a: {local: true, sudo: true}", "does not go with 'local'"},
        {"a: {ssh: x, label: {}}", "labels"},
        {"a: {ssh: x, labels: [web]}", "labels are a map"},
        {"a: {ssh: x, labels: {zone}}", "'zone' has no value"},
        {"a: {ssh: x, labels: {zone: 'a '}}", "with a space"},
        {"a: {ssh: x, addresses: ['10.0.0.1:80']}", "expected an IP address"},
        {"../a: {ssh: x}", "cannot name a host"},
        {"all: {ssh: x}", "cannot name a host"},
        {"", "at least one host"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *yaml = g_strdup_printf("hosts: {%s}", cases[i][0]);
        g_autoptr(GError) error = NULL;
        assert_null(parse(yaml, true, &error));
        assert_int_equal(error->code, ERROR_INVALID);
        assert_contains(error->message, cases[i][1]);
    }
}

static void hosts_are_sorted_and_one_may_be_here(void **state G_GNUC_UNUSED)
{
    g_autoptr(Roster) roster = parse("hosts: {d: {ssh: d}, c: {local: true, labels: {zone: 1}},"
                                     " b: {ssh: b}, a: {ssh: a}, e: {ssh: e}}",
                                     true, NULL);
    assert_int_equal(roster->here->index, 2);
    assert_int_equal(roster_span(roster), 5);
    assert_string_equal(g_hash_table_lookup(roster->here->labels, "zone"), "1");
    g_autofree char *list = hosts_list(roster->hosts);
    assert_string_equal(list, "a, b, c and 2 more");
}

static void enrolled_hosts_need_no_way(void **state G_GNUC_UNUSED)
{
    g_autoptr(Roster) none = parse("hosts:", false, NULL);
    assert_int_equal(none->hosts->len, 0);
    g_autoptr(Roster) one = parse("hosts:\n  a:", false, NULL);
    assert_non_null(((Host *)g_hash_table_lookup(one->by_name, "a"))->labels);
    assert_null(parse("hosts: {a: {ssh: x}}", false, NULL));
}

static Roster *load_many(unsigned count, GError **error)
{
    g_autoptr(GString) yaml = g_string_new("hosts:\n");
    for (unsigned i = 0; i < count; i++)
        g_string_append_printf(yaml,
                               "  web-%u:\n    ssh: deploy@web-%u.example.org\n    labels:\n"
                               "      role: web\n      zone: zone-%u\n",
                               i, i, i % 3);
    g_autofree char *path = NULL;
    auto_fd fd = g_file_open_tmp(NULL, &path, NULL);
    assert_int_equal(write(fd, yaml->str, yaml->len), yaml->len);
    Roster *roster = roster_load_inventory(path, error);
    unlink(path);
    return roster;
}

static void the_largest_roster_fits_in_a_file(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Roster) roster = load_many(ROSTER_MAX_HOSTS, &error);
    assert_non_null(roster);
    assert_int_equal(roster->hosts->len, ROSTER_MAX_HOSTS);
    assert_null(load_many(ROSTER_MAX_HOSTS + 1, &error));
    assert_contains(error->message, "more than 20000 hosts");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_way_gives_its_command_line),
        cmocka_unit_test(mistakes_are_placed_and_explained),
        cmocka_unit_test(hosts_are_sorted_and_one_may_be_here),
        cmocka_unit_test(enrolled_hosts_need_no_way),
        cmocka_unit_test(the_largest_roster_fits_in_a_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
