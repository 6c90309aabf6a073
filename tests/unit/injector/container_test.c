/* The runtimes' files and the cgroup tree are laid out in the lab's folder. */
#include "injector/targets/container.h"

#include <inttypes.h>

#include "lab.h"

#define TAIL "0123456789abcdef0123456789abcdef0123456789abcdef01234567"
#define ID_A "dbaa1111" TAIL
#define ID_B "dbaa2222" TAIL

static Process init_spawn(Lab *lab, const char *cgroup)
{
    Process init;
    assert_true(process_read(lab_spawn(lab, (Child){0}), &init));
    lab_write(lab, lab_format(lab, "cgroup/%s/cgroup.procs", cgroup),
              lab_format(lab, "%d\n", init.pid));
    return init;
}

static pid_t runc_start(Lab *lab, const char *folder, const char *cgroup, const char *labels)
{
    Process init = init_spawn(lab, cgroup);
    lab_write(lab, lab_format(lab, "run/%s/state.json", folder),
              lab_format(lab,
                         "{\"init_process_pid\":%d,\"init_process_start\":%" PRIu64 ","
                         "\"config\":{\"rlimits\":[{\"hard\":18446744073709551615}],"
                         "\"labels\":[%s]},\"cgroup_paths\":{\"\":\"%s/cgroup/%s\"}}",
                         init.pid, init.start_time, labels, lab->folder, cgroup));
    return init.pid;
}

static const char *crun_status(Lab *lab, Process init, const char *cgroup)
{
    return lab_format(lab, "{\"pid\":%d,\"process-start-time\":%" PRIu64 ",\"cgroup-path\":\"%s\"}",
                      init.pid, init.start_time, cgroup);
}

static pid_t crun_start(Lab *lab, const char *id, const char *cgroup)
{
    Process init = init_spawn(lab, cgroup);
    lab_write(lab, lab_format(lab, "run/crun/%s/status", id), crun_status(lab, init, cgroup));
    return init.pid;
}

static pid_t docker_start(Lab *lab, const char *data, const char *id, const char *name)
{
    lab_write(lab, lab_format(lab, "%s/containers/%s/config.v2.json", data, id),
              lab_format(lab, "{\"ID\":\"%s\",\"Name\":\"/%s\"}", id, name));
    return runc_start(lab, lab_format(lab, "docker/runtime-runc/moby/%s", id),
                      lab_format(lab, "system.slice/docker-%s.scope", id), "");
}

static ContainerFinder *finder_new(Lab *lab, const char *wanted)
{
    return container_finder_new(wanted, lab_format(lab, "%s/cgroup", lab->folder), lab->folder);
}

static pid_t finder_init(ContainerFinder *finder)
{
    const Container *container = NULL;
    assert_true(container_find(finder, &container, NULL));
    return container ? container->init.pid : 0;
}

static pid_t init_of(Lab *lab, const char *wanted)
{
    g_autoptr(ContainerFinder) finder = finder_new(lab, wanted);
    return finder_init(finder);
}

static void assert_refused(Lab *lab, const char *wanted, const char *reason)
{
    g_autoptr(ContainerFinder) finder = finder_new(lab, wanted);
    const Container *container = NULL;
    GError *error = NULL;
    assert_false(container_find(finder, &container, &error));
    assert_error(&error, ERROR_REFUSED, reason);
}

static void docker_by_id_prefix_and_name(void **state)
{
    Lab *lab = *state;
    lab_write(lab, "etc/docker/daemon.json", "{\"data-root\": \"/srv/docker\"}");
    pid_t web = docker_start(lab, "srv/docker", ID_A, "web");
    pid_t web2 = docker_start(lab, "srv/docker", ID_B, "web2");
    assert_int_equal(init_of(lab, ID_A), web);
    assert_int_equal(init_of(lab, "dbaa2"), web2);
    assert_int_equal(init_of(lab, "web"), web);
    assert_int_equal(init_of(lab, "/web2"), web2);
    assert_int_equal(init_of(lab, "db"), 0);
    assert_refused(lab, "dbaa", "any of 2: dbaa11110123, dbaa22220123");
}

static void a_name_is_followed_and_an_id_is_not(void **state)
{
    Lab *lab = *state;
    pid_t first = docker_start(lab, "var/lib/docker", ID_A, "web");
    g_autoptr(ContainerFinder) by_name = finder_new(lab, "web");
    g_autoptr(ContainerFinder) by_prefix = finder_new(lab, "dbaa");
    assert_int_equal(finder_init(by_name), first);
    assert_int_equal(finder_init(by_prefix), first);
    lab_kill(lab, first);
    assert_int_equal(finder_init(by_name), 0);
    pid_t second = docker_start(lab, "var/lib/docker", ID_B, "web");
    assert_int_equal(finder_init(by_name), second);
    assert_int_equal(finder_init(by_prefix), 0);
}

static void podman_names_are_in_either_list(void **state)
{
    Lab *lab = *state;
    lab_write(lab, "etc/containers/storage.conf",
              "[storage]\n# graphroot = \"/old\"\ngraphroot = \"/srv/pods\"\n");
    lab_write(lab, "srv/pods/overlay-containers/containers.json",
              "[{\"id\":\"" ID_A "\",\"names\":[\"kept\"]}]");
    lab_write(lab, "srv/pods/vfs-containers/volatile-containers.json",
              "[{\"id\":\"" ID_B "\",\"names\":[\"passing\"]}]");
    pid_t kept = crun_start(lab, ID_A, "/machine.slice/libpod-" ID_A ".scope/container");
    pid_t passing = runc_start(lab, "runc/" ID_B, "libpod_parent/libpod-" ID_B, "");
    assert_int_equal(init_of(lab, "kept"), kept);
    assert_int_equal(init_of(lab, "passing"), passing);
}

static void pods_tell_containers_of_one_name_apart(void **state)
{
    Lab *lab = *state;
    pid_t containerd = runc_start(lab, "containerd/runc/k8s.io/" ID_A, "kubepods/pod1/" ID_A,
                                  "\"io.kubernetes.cri.container-name=app\","
                                  "\"io.kubernetes.cri.sandbox-name=cart-1\","
                                  "\"io.kubernetes.cri.sandbox-namespace=shop\"");
    pid_t crio = crun_start(lab, ID_B, "/kubepods.slice/crio-" ID_B ".scope");
    lab_write(lab, "run/crun/" ID_B "/config.json",
              "{\"annotations\":{\"io.kubernetes.container.name\":\"app\","
              "\"io.kubernetes.pod.name\":\"cart-2\",\"io.kubernetes.pod.namespace\":\"shop\"}}");
    assert_refused(lab, "app", "shop/cart-2/app (dbaa22220123), shop/cart-1/app (dbaa11110123)");
    assert_int_equal(init_of(lab, "cart-1/app"), containerd);
    assert_int_equal(init_of(lab, "shop/cart-2/app"), crio);
    assert_int_equal(init_of(lab, "1/app"), 0);

    pid_t nerdctl =
        runc_start(lab, "containerd/runc/default/x", "default/x", "\"nerdctl/name=cli\"");
    assert_int_equal(init_of(lab, "cli"), nerdctl);
}

static void a_cgroup_alone_is_enough_and_conmon_is_not_it(void **state)
{
    Lab *lab = *state;
    static const char *const layouts[] = {
        "docker/@",
        "system.slice/docker-@.scope",
        "user.slice/user@7.service/libpod-@.scope",
        "web.service/libpod-payload-@",
        "kubepods.slice/cri-containerd-@.scope",
        "system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:@",
        "kubepods/crio-@",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        const char *id = lab_format(lab, "%08zx" TAIL, i), *mark = strrchr(layouts[i], '@');
        init_spawn(lab, lab_format(lab, "libpod-conmon-%s.scope", id));
        init_spawn(lab, lab_format(lab, "crio-conmon-%s", id));
        Process init = init_spawn(
            lab, lab_format(lab, "%.*s%s%s", (int)(mark - layouts[i]), layouts[i], id, mark + 1));
        assert_int_equal(init_of(lab, id), init.pid);
    }
}

static void stale_damaged_and_cgroupless_states(void **state)
{
    Lab *lab = *state;
    Process init = init_spawn(lab, "shared");
    lab_write(lab, "run/crun/bare/status", crun_status(lab, init, ""));
    assert_refused(lab, "bare", "no cgroup v2 of its own");
    init.start_time--;
    lab_write(lab, "run/crun/stale/status", crun_status(lab, init, "/shared"));
    lab_write(lab, "run/runc/torn/state.json", "{\"init_process_pid\":");
    assert_int_equal(init_of(lab, "stale"), 0);
    assert_int_equal(init_of(lab, "torn"), 0);
}

static void a_container_is_a_target(void **state)
{
    Lab *lab = *state;
    lab_isolate();
    const char *cgroup = lab_cgroup(lab, "box");
    pid_t other = lab_spawn(lab, (Child){.cgroup = lab_cgroup(lab, "box/inner")});
    assert_contains(lab_select(lab, "container: %s", lab->name)->empty, "is not running");
    Process init;
    assert_true(process_read(lab_spawn(lab, (Child){.cgroup = cgroup}), &init));
    lab_write(lab, lab_format(lab, "/run/crun/%s/status", lab->name),
              crun_status(lab, init, cgroup + strlen(lab->cgroup_root)));
    assert_pids(lab_resolve(lab)->processes, init.pid, other);
    assert_int_equal(lab->selection->main_pid, init.pid);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(docker_by_id_prefix_and_name),
        lab_test(a_name_is_followed_and_an_id_is_not),
        lab_test(podman_names_are_in_either_list),
        lab_test(pods_tell_containers_of_one_name_apart),
        lab_test(a_cgroup_alone_is_enough_and_conmon_is_not_it),
        lab_test(stale_damaged_and_cgroupless_states),
        lab_test(a_container_is_a_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
