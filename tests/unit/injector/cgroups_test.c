/* The `cgroup` and `unit` keys. */
#include "injector/targets/cgroups.h"

#include <fcntl.h>

#include "injector/targets/unit.h"
#include "lab.h"

/* The id as BPF programs get it. */
static uint64_t handle_id(const char *path)
{
    g_autofree struct file_handle *handle = g_malloc0(sizeof *handle + sizeof(uint64_t));
    handle->handle_bytes = sizeof(uint64_t);
    int mount;
    assert_int_equal(name_to_handle_at(AT_FDCWD, path, handle, &mount, 0), 0);
    uint64_t id;
    memcpy(&id, handle->f_handle, sizeof id);
    return id;
}

static void children_count_under_every_spelling(void **state)
{
    Lab *lab = *state;
    const char *shop = lab_cgroup(lab, "shop");
    pid_t top = lab_spawn(lab, (Child){.cgroup = shop});
    pid_t deep = lab_spawn(lab, (Child){.name = "deep", .cgroup = lab_cgroup(lab, "shop/a/b")});
    lab_spawn(lab, (Child){.name = "deep", .cgroup = lab_cgroup(lab, "shop2")});
    const char *prefixes[] = {"", "/", lab_format(lab, "%s/", lab->cgroup_root)};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++) {
        assert_pids(lab_select(lab, "cgroup: %s%s/shop/", prefixes[i], lab->cgroup)->processes, top,
                    deep);
        assert_int_equal(lab->selection->cgroup_id, handle_id(shop));
        assert_false(lab->selection->by_process);
    }
    assert_pids(lab_select(lab, "{cgroup: %s, process: deep}", shop)->processes, deep);
}

static void the_root_is_no_way_round_everything(void **state)
{
    Lab *lab = *state;
    lab_cgroup(lab, "");
    Selector *selector = selector_new(&(Target){.cgroup = lab->cgroup_root}, NULL);
    GError *error = NULL;
    assert_null(selector_resolve(selector, &error));
    assert_error(&error, ERROR_REFUSED, "root cgroup");
    target_selector_free(selector);
}

static void a_lost_cgroup_does_not_widen_the_target(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    lab_add_netns(lab, "shop");
    lab_spawn(lab, (Child){.netns = "shop"});
    const char *path = lab_cgroup(lab, "shop");
    assert_contains(lab_select(lab, "{cgroup: %s, netns: shop}", path)->empty,
                    "matches no process");
    assert_int_equal(rmdir(path), 0);
    assert_contains(lab_resolve(lab)->empty, "does not exist");
    assert_null(lab->selection->netns);
    assert_int_equal(lab->selection->processes->len, 0);

    pid_t pid = lab_spawn(lab, (Child){.netns = "shop", .cgroup = lab_cgroup(lab, "shop")});
    assert_pids(lab_resolve(lab)->processes, pid);
    assert_int_equal(lab->selection->cgroup_id, handle_id(path));
}

static bool control_write(const char *cgroup, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(cgroup, name, NULL);
    auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);
    return write(fd, text, strlen(text)) > 0;
}

static void *thread_wait(void *queue)
{
    g_async_queue_push(queue, GINT_TO_POINTER(gettid()));
    for (;;)
        pause();
    return NULL;
}

static bool thread_move(const void *cgroup)
{
    GAsyncQueue *queue = g_async_queue_new();
    g_thread_new("moved", thread_wait, queue);
    g_autofree char *id = g_strdup_printf("%d", GPOINTER_TO_INT(g_async_queue_pop(queue)));
    return control_write(cgroup, "cgroup.threads", id);
}

static void a_threaded_cgroup_gives_the_threads_process(void **state)
{
    Lab *lab = *state;
    const char *domain = lab_cgroup(lab, "vm"), *threaded = lab_cgroup(lab, "vm/cpu");
    assert_true(control_write(threaded, "cgroup.type", "threaded"));
    pid_t pid =
        lab_spawn(lab, (Child){.cgroup = domain, .set_up = thread_move, .context = threaded});
    pid_t other = lab_spawn(lab, (Child){.cgroup = domain});
    assert_pids(lab_select(lab, "cgroup: %s", threaded)->processes, pid);
    assert_pids(lab_select(lab, "cgroup: %s", domain)->processes, pid, other);
}

static void protection_reaches_into_and_around_a_target(void **state)
{
    Lab *lab = *state;
    const char *shop = lab_cgroup(lab, "shop"), *data = lab_cgroup(lab, "shop/data");
    pid_t web = lab_spawn(lab, (Child){.cgroup = lab_cgroup(lab, "shop/web")});
    lab_add_policy(lab, lab_format(lab, "protect: [{cgroup: %s}, {unit: %s}]", data, lab->name));
    assert_null(lab_select(lab, "cgroup: %s/web", shop)->protection);
    assert_non_null(lab_select(lab, "cgroup: %s", shop)->protection);

    pid_t database = lab_spawn(lab, (Child){.cgroup = lab_cgroup(lab, "shop/data/main")});
    assert_pids(lab_resolve(lab)->processes, web);
    assert_pids(lab->selection->protected, database);
    assert_null(lab->selection->empty);
    assert_contains(lab_select(lab, "pid: %d", database)->empty, "off limits");
}

static void units_are_found_as_systemd_lays_them_out(void **state)
{
    Lab *lab = *state;
    static const char *const cases[][2] = {
        {"nginx", "system.slice/nginx.service"},
        {"nginx.socket", "system.slice/nginx.socket"},
        {"php8.2-fpm", "system.slice/php8.2-fpm.service"},
        {"cpu", "system.slice/_cpu.service"},
        {"pg-db@15-main", "system.slice/system-pg\\x2ddb.slice/pg-db@15-main.service"},
        {"pg-db@", "system.slice/system-pg\\x2ddb.slice"},
        {"shop-web.slice", "shop.slice/shop-web.slice"},
        {"session-4.scope", "user.slice/user-7.slice/session-4.scope"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        lab_write(lab, lab_format(lab, "%s/cgroup.procs", cases[i][1]), "");
        g_autofree char *path = unit_find(lab->folder, cases[i][0]);
        assert_string_equal(path, lab_format(lab, "%s/%s", lab->folder, cases[i][1]));
    }
    lab_write(lab, "machine.slice/guest.scope/system.slice/inner.service/cgroup.procs", "");
    assert_null(unit_find(lab->folder, "inner"));
    assert_null(unit_find(lab->folder, "ngin"));
}

static void a_unit_is_followed_past_what_an_old_start_left(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    const char *unit = lab_format(lab, "%s.service", lab->name), *path = lab_cgroup(lab, unit);
    lab_write(lab, "/run/systemd/system/other.service", "");
    assert_int_equal(symlink(unit, "/run/systemd/system/lab-alias.service"), 0);
    pid_t leftover = lab_spawn(lab, (Child){.cgroup = path});
    assert_int_equal(lab_select(lab, "unit: lab-alias")->main_pid, leftover);

    const char *start[] = {"sh", "-c", "SYSTEMD_EXEC_PID=$$ exec sleep 60", NULL};
    pid_t started = lab_spawn(lab, (Child){.cgroup = path, .program = "sh", .arguments = start});
    assert_soon(lab_resolve(lab)->main_pid == started);
    assert_pids(lab->selection->processes, leftover, started);
    assert_contains(
        lab_select(lab, "{unit: %s, cgroup: %s}", unit, lab_cgroup(lab, "apart"))->empty,
        "lies outside");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(children_count_under_every_spelling),
        lab_test(the_root_is_no_way_round_everything),
        lab_test(a_lost_cgroup_does_not_widen_the_target),
        lab_test(a_threaded_cgroup_gives_the_threads_process),
        lab_test(protection_reaches_into_and_around_a_target),
        lab_test(units_are_found_as_systemd_lays_them_out),
        lab_test(a_unit_is_followed_past_what_an_old_start_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
