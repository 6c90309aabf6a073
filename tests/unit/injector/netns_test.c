#include <sys/mount.h>
#include <sys/stat.h>

#include "lab.h"

static void what_is_no_namespace_is_refused(void **state)
{
    Lab *lab = *state;
    const char *fifo = lab_format(lab, "%s/fifo", lab->folder);
    assert_int_equal(mkfifo(fifo, 0600), 0);
    const char *cases[][2] = {
        {fifo, "is not a network namespace"},
        {lab_write(lab, "plain", ""), "is not a network namespace"},
        {"/proc/self/ns/uts", "is not a network namespace"},
        {"../netns", "neither a name nor a path"},
        {lab->name, "does not exist"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(netns_open(cases[i][0], &error));
        assert_error(&error, ERROR_REFUSED, cases[i][1]);
    }
}

static void a_target_follows_a_namespace_that_is_made_again(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    lab_add_netns(lab, "shop");
    assert_null(lab_select(lab, "netns: shop")->empty);
    uint64_t cookie = lab->selection->netns->cookie;
    pid_t first = lab_spawn(lab, (Child){.netns = "shop"});
    assert_pids(lab_resolve(lab)->processes, first);

    lab_delete_netns(lab, "shop");
    assert_contains(lab_resolve(lab)->empty, "netns shop does not exist");
    assert_null(lab->selection->netns);
    lab_add_netns(lab, "shop");
    pid_t second = lab_spawn(lab, (Child){.netns = "shop"});
    assert_pids(lab_resolve(lab)->processes, second);
    assert_int_not_equal(lab->selection->netns->cookie, cookie);
}

static void everything_is_the_agents_namespace(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    lab_add_netns(lab, "shop");
    lab_spawn(lab, (Child){.netns = "shop"});
    pid_t beside = lab_spawn(lab, (Child){0});
    assert_pids(lab_select(lab, "everything")->processes, getpid(), beside);
    assert_true(selection_is_namespace(lab->selection));
}

static void a_protected_namespace_needs_no_process(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    lab_add_netns(lab, "shop");
    lab_add_netns(lab, "bank");
    lab_add_policy(lab, "protect: [{netns: bank}, {netns: absent}]");
    assert_null(lab_select(lab, "netns: shop")->protection);
    assert_contains(lab_select(lab, "netns: /run/netns/bank")->empty, "protects netns bank");
}

static uint64_t cookie_find(const json_t *record)
{
    g_autoptr(Netns) found = NULL;
    g_autoptr(GError) error = NULL;
    if (!netns_find(record, &found, &error))
        fail_msg("%s", error->message);
    return found ? found->cookie : 0;
}

static void a_recorded_namespace_is_found_wherever_it_lives_on(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    lab_add_netns(lab, "shop");
    Netns *netns = netns_open("shop", NULL);
    g_autoptr(json_t) record = netns_record(netns);
    uint64_t cookie = netns->cookie;
    netns_unref(netns);
    assert_int_equal(cookie_find(record), cookie);

    const char *elsewhere = lab_write(lab, "/run/some where", "");
    assert_int_equal(mount("/run/netns/shop", elsewhere, NULL, MS_BIND, NULL), 0);
    lab_delete_netns(lab, "shop");
    lab_add_netns(lab, "shop");
    assert_int_equal(cookie_find(record), cookie);

    pid_t holder = lab_spawn(lab, (Child){.netns = elsewhere});
    assert_int_equal(umount(elsewhere), 0);
    assert_int_equal(cookie_find(record), cookie);

    Netns *found = NULL;
    GError *error = NULL;
    assert_int_equal(seteuid(54321), 0);
    bool told = netns_find(record, &found, &error);
    assert_int_equal(seteuid(0), 0);
    assert_false(told);
    assert_error(&error, ERROR_FAILED, "cannot tell whether netns shop still exists");

    g_autoptr(json_t) predecessor = json_deep_copy(record);
    json_object_set_new(predecessor, "cookie", json_integer((json_int_t)cookie - 1));
    assert_int_equal(cookie_find(predecessor), 0);
    lab_kill(lab, holder);
    assert_int_equal(cookie_find(record), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(what_is_no_namespace_is_refused),
        lab_test(a_target_follows_a_namespace_that_is_made_again),
        lab_test(everything_is_the_agents_namespace),
        lab_test(a_protected_namespace_needs_no_process),
        lab_test(a_recorded_namespace_is_found_wherever_it_lives_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
