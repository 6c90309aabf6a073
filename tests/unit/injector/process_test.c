/* Processes, and the keys that pick among them. */
#include <arpa/inet.h>
#include <signal.h>
#include <sys/prctl.h>

#include "injector/targets/census.h"
#include "lab.h"

static void pid_append(void *pids, pid_t pid, G_GNUC_UNUSED ino_t inode)
{
    g_array_append_val(pids, pid);
}

static void odd_names_zombies_and_reused_ids(void **state)
{
    Lab *lab = *state;
    pid_t pid = lab_spawn(lab, (Child){.name = "a) Z 1 (\n\xff"});
    Process process;
    assert_true(process_read(pid, &process));
    assert_string_equal(process.name, "a) Z 1 (\n\xff");
    assert_int_equal(process.parent, getpid());
    assert_false(process.essential);
    g_autoptr(GArray) all = g_array_new(false, false, sizeof(pid_t));
    assert_true(pids_visit(pid_append, all, NULL));
    assert_true(pids_contain(all, pid));

    Process predecessor = {.pid = pid, .start_time = process.start_time - 1};
    assert_int_equal(process_open(&predecessor), -1);
    assert_int_equal(errno, ESRCH);
    kill(pid, SIGKILL);
    assert_soon(!child_is_alive(pid));
    assert_false(process_read(pid, &process));
    assert_true(process_read(1, &process) && process.essential);
}

static void *thread_report(void *queue)
{
    Process process;
    g_async_queue_push(queue, GINT_TO_POINTER(1 + process_read(gettid(), &process)));
    return NULL;
}

static void a_thread_is_no_process(G_GNUC_UNUSED void **state)
{
    g_autoptr(GAsyncQueue) queue = g_async_queue_new();
    g_thread_join(g_thread_new("thread", thread_report, queue));
    assert_int_equal(GPOINTER_TO_INT(g_async_queue_pop(queue)), 1);
}

static void one_wrong_pid_refuses_all_but_a_death_does_not(void **state)
{
    Lab *lab = *state;
    pid_t a = lab_spawn(lab, (Child){0}), b = lab_spawn(lab, (Child){0});
    assert_pids(lab_select(lab, "pid: [%d, %d, %d]", b, a, b)->processes, a, b);
    lab_kill(lab, a);
    assert_pids(lab_resolve(lab)->processes, b);
    assert_contains(lab_select(lab, "pid: [%d, %d]", a, b)->empty, lab_format(lab, "PID %d", a));
}

static void names_are_exact(void **state)
{
    Lab *lab = *state;
    pid_t pid = lab_spawn(lab, (Child){.name = lab->name});
    lab_spawn(lab, (Child){.name = lab_format(lab, "%s2", lab->name)});
    assert_pids(lab_select(lab, "process: %s", lab->name)->processes, pid);
    assert_true(lab->selection->by_process);
    pid_t later = lab_spawn(lab, (Child){.name = lab->name});
    lab_kill(lab, pid);
    assert_pids(lab_resolve(lab)->processes, later);
}

static void long_names_are_told_apart(void **state)
{
    Lab *lab = *state;
    const char *name = lab_format(lab, "%s-long-name", lab->name);
    const char *other = lab_format(lab, "%s-long-other", lab->name);
    const char *script = lab_write(lab, name, "#!/bin/sh\nsleep 60; :\n");
    pid_t scripted =
        lab_spawn(lab, (Child){.program = script, .arguments = (const char *[]){script, NULL}});
    pid_t titled = lab_spawn(
        lab, (Child){.program = "sleep", .arguments = (const char *[]){name, "60", NULL}});
    lab_spawn(lab, (Child){.program = "sleep", .arguments = (const char *[]){other, "60", NULL}});
    lab_spawn(lab, (Child){.name = other});
    /* The shell's child bears its name until it has become `sleep`. */
    assert_soon(lab_select(lab, "process: %s", name)->processes->len == 2);
    assert_true(pids_contain(lab->selection->processes, scripted));
    assert_true(pids_contain(lab->selection->processes, titled));
}

static void name_change(G_GNUC_UNUSED int number)
{
    prctl(PR_SET_NAME, "renamed");
}

static bool rename_on_signal(G_GNUC_UNUSED const void *context)
{
    return sigaction(SIGUSR1, &(struct sigaction){.sa_handler = name_change}, NULL) == 0;
}

static void a_young_process_is_seen_to_change_its_name(void **state)
{
    Lab *lab = *state;
    pid_t pid = lab_spawn(lab, (Child){.set_up = rename_on_signal});
    assert_false(pids_contain(lab_select(lab, "process: renamed")->processes, pid));
    kill(pid, SIGUSR1);
    assert_soon(pid_is_named(pid, "renamed"));
    assert_soon(pids_contain(lab_resolve(lab)->processes, pid));
}

typedef struct {
    pid_t pid;
    unsigned tests;
    bool passes;
} Watch;

static bool watch_test(void *context, pid_t pid)
{
    Watch *watch = context;
    watch->tests += pid == watch->pid;
    return pid == watch->pid && watch->passes;
}

static unsigned census_count(Census *census, Watch *watch)
{
    watch->tests = 0;
    g_autoptr(GArray) processes = census_take(census, NULL, NULL);
    return processes->len;
}

static void an_old_process_is_tested_only_in_its_turn(void **state)
{
    static const CensusRules rules = {watch_test, SECOND, 0};
    Watch watch = {0};
    Census *census = process_census_new(&rules, &watch);
    census_count(census, &watch);
    watch.pid = lab_spawn(*state, (Child){0});
    for (int i = 0; i < 2; i++) {
        assert_int_equal(census_count(census, &watch), 0);
        assert_int_equal(watch.tests, 1);
    }
    assert_soon(census_count(census, &watch) == 0 && watch.tests == 0);
    watch.passes = true;
    assert_soon(census_count(census, &watch) == 1);
    lab_kill(*state, watch.pid);
    assert_int_equal(census_count(census, &watch), 0);
    process_census_free(census);
}

static void args_pass_over_whoever_asked(void **state)
{
    Lab *lab = *state;
    const char *squall = lab_format(lab, "%s/squall", lab->folder);
    assert_int_equal(symlink("/bin/sh", squall), 0);
    const char *line = lab_format(lab, "%s -c 'sleep 60; :' --args %s 60; :", squall, lab->name);
    pid_t caller = lab_spawn(
        lab, (Child){.program = "sh", .arguments = (const char *[]){"sh", "-c", line, NULL}});
    pid_t real = lab_spawn(
        lab, (Child){.program = "sleep", .arguments = (const char *[]){lab->name, "60", NULL}});
    assert_soon(lab_select(lab, "args: '%s 6[0]'", lab->name)->processes->len == 1);
    assert_pids(lab->selection->processes, real);
    assert_true(child_is_alive(caller));
}

static void users_are_effective_ones(void **state)
{
    Lab *lab = *state;
    if (geteuid() != 0)
        skip();
    pid_t root = lab_spawn(lab, (Child){.name = lab->name});
    pid_t other = lab_spawn(lab, (Child){.name = lab->name, .uid = 54321});
    assert_pids(lab_select(lab, "{process: %s, user: root}", lab->name)->processes, root);
    assert_pids(lab_select(lab, "{process: %s, user: 54321}", lab->name)->processes, other);
    assert_int_equal(lab->selection->uid, 54321);
    assert_contains(lab_select(lab, "user: %s", lab->name)->empty, "there is no user");
}

typedef struct {
    int family, type;
    bool connected;
} Service;

static bool service_open(const void *context)
{
    const Service *service = context;
    struct sockaddr_in four = {AF_INET, htons(8080), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 six = {AF_INET6, htons(8080), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    struct sockaddr *address = service->family == AF_INET ? (void *)&four : (void *)&six;
    socklen_t size = service->family == AF_INET ? sizeof four : sizeof six;
    int fd = socket(service->family, service->type | SOCK_CLOEXEC, 0);
    if (service->connected)
        return connect(fd, address, size) == 0;
    return bind(fd, address, size) == 0 && (service->type == SOCK_DGRAM || listen(fd, 1) == 0);
}

static pid_t service_spawn(Lab *lab, const char *netns, Service service)
{
    return lab_spawn(lab, (Child){.name = netns ? lab->name : NULL,
                                  .netns = netns,
                                  .set_up = service_open,
                                  .context = &service});
}

static void a_port_is_looked_up_where_the_target_is(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    lab_add_netns(lab, "shop");
    pid_t tcp = service_spawn(lab, NULL, (Service){AF_INET, SOCK_STREAM, false});
    pid_t udp = service_spawn(lab, NULL, (Service){AF_INET6, SOCK_DGRAM, false});
    service_spawn(lab, NULL, (Service){AF_INET, SOCK_STREAM, true});
    pid_t inside = service_spawn(lab, "shop", (Service){AF_INET6, SOCK_STREAM, false});
    service_spawn(lab, "shop", (Service){AF_INET6, SOCK_STREAM, true});
    assert_pids(lab_select(lab, "listens: 8080")->processes, tcp, udp);
    assert_non_null(lab_select(lab, "listens: 8081")->empty);
    assert_pids(lab_select(lab, "{listens: 8080, netns: shop}")->processes, inside);
    assert_pids(lab_select(lab, "{listens: 8080, process: %s}", lab->name)->processes, inside);

    lab_kill(lab, inside);
    assert_non_null(lab_resolve(lab)->empty);
    pid_t again = service_spawn(lab, "shop", (Service){AF_INET, SOCK_DGRAM, false});
    assert_pids(lab_resolve(lab)->processes, again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(odd_names_zombies_and_reused_ids),
        cmocka_unit_test(a_thread_is_no_process),
        lab_test(one_wrong_pid_refuses_all_but_a_death_does_not),
        lab_test(names_are_exact),
        lab_test(long_names_are_told_apart),
        lab_test(a_young_process_is_seen_to_change_its_name),
        lab_test(an_old_process_is_tested_only_in_its_turn),
        lab_test(args_pass_over_whoever_asked),
        lab_test(users_are_effective_ones),
        lab_test(a_port_is_looked_up_where_the_target_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
