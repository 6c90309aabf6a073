#include "tests/unit/agent/rig.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/agent.h"
#include "tests/unit/agent/mock.h"

struct Caller {
    Rig *rig;
    Channel *channel;
    Event *heart;
    json_t *inbox;
    int last_id;
};

void rig_take_role(char **arguments)
{
    if (g_strcmp0(arguments[1], "warden") == 0)
        exit(warden_main());
    if (g_strcmp0(arguments[1], "agent") == 0)
        exit(agent_main(&(AgentOptions){.on_demand = arguments[2] != NULL}));
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static void caller_free(void *data)
{
    Caller *caller = data;
    caller_hang_up(caller);
    event_free(caller->heart);
    json_decref(caller->inbox);
    g_free(caller);
}

int rig_set_up(void **state)
{
    Rig *rig = *state = g_new0(Rig, 1);
    rig->directory = g_dir_make_tmp("squall-agent-XXXXXX", NULL);
    rig->loop = loop_new();
    rig->callers = g_ptr_array_new_with_free_func(caller_free);
    rig->complaints = -1;
    g_autofree char *policy = g_build_filename(rig->directory, "policy.yaml", NULL);
    rig_write(rig, "policy.yaml", "");
    g_setenv("SQUALL_POLICY", policy, TRUE);
    g_setenv("SQUALL_STATE_DIR", rig->directory, TRUE);
    return 0;
}

/* Any one child of the process, or 0. */
static pid_t child_of(pid_t parent)
{
    g_autoptr(GDir) processes = g_dir_open("/proc", 0, NULL);
    g_autofree char *line = g_strdup_printf("\nPPid:\t%d\n", parent);
    for (const char *name; (name = g_dir_read_name(processes));) {
        g_autofree char *path = g_strdup_printf("/proc/%s/status", name);
        g_autofree char *status = NULL;
        if (g_ascii_isdigit(*name) && g_file_get_contents(path, &status, NULL, NULL) &&
            strstr(status, line))
            return (pid_t)g_ascii_strtoll(name, NULL, 10);
    }
    return 0;
}

static int entry_remove(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

int rig_tear_down(void **state)
{
    g_autofree Rig *rig = *state;
    g_autofree char *directory = rig->directory;
    for (pid_t child; (child = child_of(getpid()));) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    g_ptr_array_unref(rig->callers);
    event_base_free(rig->loop);
    fd_clear(&rig->complaints);
    return nftw(directory, entry_remove, 8, FTW_DEPTH | FTW_PHYS);
}

void rig_sleep(Rig *rig, Duration duration)
{
    event_base_loopexit(rig->loop,
                        &(struct timeval){duration / SECOND, duration % SECOND / MICROSECOND});
    event_base_dispatch(rig->loop);
}

static void rig_spawn(Rig *rig, const char *flag, bool clogged)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    auto_fd theirs = ends[1];
    fd_clear(&rig->complaints);
    rig->complaints = ends[0];
    if (clogged) {
        int size = fcntl(theirs, F_SETPIPE_SZ, 1);
        g_autofree char *filler = g_strnfill(size, '.');
        assert_int_equal(write(theirs, filler, size), size);
    }
    const char *arguments[] = {"/proc/self/exe", "agent", flag, NULL};
    assert_true(g_spawn_async_with_fds(NULL, (char **)arguments, NULL, G_SPAWN_DO_NOT_REAP_CHILD,
                                       NULL, NULL, &rig->agent, -1, -1, theirs, NULL));
}

static const char *rig_read_complaints(const Rig *rig)
{
    char text[1024] = "";
    g_autoptr(FILE) stream = fdopen(dup(rig->complaints), "r");
    assert_true(fread(text, 1, sizeof text - 1, stream) < sizeof text - 1);
    return g_intern_string(text);
}

const char *rig_start_on_demand(Rig *rig)
{
    rig_spawn(rig, "--on-demand", false);
    return rig_read_complaints(rig);
}

void rig_start_standing(Rig *rig)
{
    rig_spawn(rig, NULL, true);
}

const char *rig_start_in_vain(Rig *rig)
{
    rig_spawn(rig, NULL, false);
    assert_int_not_equal(rig_reap(rig, rig->agent), 0);
    return rig_read_complaints(rig);
}

pid_t rig_start_bystander(void)
{
    pid_t pid = 0;
    assert_true(g_spawn_async(NULL, (char *[]){"sleep", "60", NULL}, NULL,
                              G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH, NULL, NULL, &pid,
                              NULL));
    return pid;
}

pid_t rig_warden(Rig *rig)
{
    pid_t warden;
    RIG_AWAIT(rig, (warden = child_of(rig->agent)));
    return warden;
}

int rig_reap(Rig *rig, pid_t pid)
{
    int status = 0;
    RIG_AWAIT(rig, waitpid(pid, &status, WNOHANG) == pid);
    return status;
}

bool rig_has_children(void)
{
    return child_of(getpid()) != 0;
}

void rig_write(const Rig *rig, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(rig->directory, name, NULL);
    assert_true(text ? g_file_set_contents(path, text, -1, NULL) : remove(path) == 0);
}

bool rig_has(const Rig *rig, const char *name)
{
    g_autofree char *path = g_build_filename(rig->directory, name, NULL);
    return access(path, F_OK) == 0;
}

unsigned rig_calls(const Rig *rig, const char *call)
{
    g_autofree char *path = g_build_filename(rig->directory, "calls", NULL);
    g_autofree char *calls = NULL;
    unsigned count = 0;
    if (g_file_get_contents(path, &calls, NULL, NULL))
        for (const char *at = calls; (at = strstr(at, call)); at++)
            count++;
    return count;
}

static void on_message(void *context, const json_t *message)
{
    json_array_append(((Caller *)context)->inbox, (json_t *)message);
}

static void on_closed(void *caller, const char *reason G_GNUC_UNUSED)
{
    caller_hang_up(caller);
}

static void on_heart(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Caller *caller = context;
    channel_send(caller->channel, json_pack("{ss ss}", "type", "heartbeat", "phase", "steps"));
    timer_set(caller->heart, clock_now() + HEARTBEAT_INTERVAL);
}

Caller *rig_connect(Rig *rig)
{
    static const ChannelHandlers handlers = {on_message, on_closed};
    int fd;
    RIG_AWAIT(rig, (fd = agent_socket_connect(rig->directory)) >= 0);
    Caller *caller = g_new0(Caller, 1);
    caller->rig = rig;
    caller->channel = channel_new(rig->loop, fd, &handlers, caller);
    caller->heart = evtimer_new(rig->loop, on_heart, caller);
    caller->inbox = json_array();
    g_ptr_array_add(rig->callers, caller);
    return caller;
}

Caller *rig_greet(Rig *rig)
{
    Caller *caller = rig_connect(rig);
    caller_ask(caller, "hello", "{'protocol': 1}");
    return caller;
}

Caller *rig_open(Rig *rig, const char *run)
{
    Caller *caller = rig_greet(rig);
    g_autofree char *members = g_strdup_printf("{'run': '%s', 'name': 'trial'}", run);
    caller_ask(caller, "open", members);
    caller_set_beating(caller, true);
    return caller;
}

void caller_set_beating(Caller *caller, bool beating)
{
    timer_set(caller->heart, beating ? 0 : NEVER);
}

void caller_hang_up(Caller *caller)
{
    caller_set_beating(caller, false);
    g_clear_pointer(&caller->channel, channel_free);
}

bool caller_is_cut_off(const Caller *caller)
{
    return !caller->channel;
}

int caller_send(Caller *caller, const char *type, const char *members)
{
    g_autofree char *text = g_strdelimit(g_strdup(members), "'", '"');
    json_t *message = json_pack("{ss si}", "type", type, "id", ++caller->last_id);
    assert_int_equal(json_object_update_new(message, json_loads(text, 0, NULL)), 0);
    assert_non_null(caller->channel);
    channel_send(caller->channel, message);
    return caller->last_id;
}

static int inbox_find(const Caller *caller, const char *type, int id)
{
    for (size_t i = 0; i < json_array_size(caller->inbox); i++) {
        const json_t *message = json_array_get(caller->inbox, i);
        if (message_is(message, type) && message_integer(message, "id") == id)
            return (int)i;
    }
    return -1;
}

static const json_t *inbox_await(Caller *caller, const char *type, int id)
{
    RIG_AWAIT(caller->rig, inbox_find(caller, type, id) >= 0);
    return json_array_get(caller->inbox, inbox_find(caller, type, id));
}

const json_t *caller_reply(Caller *caller, int id)
{
    return inbox_await(caller, "reply", id);
}

const json_t *caller_await(Caller *caller, const char *type)
{
    return inbox_await(caller, type, 0);
}

int caller_order(const Caller *caller, const char *type)
{
    return inbox_find(caller, type, 0);
}

const json_t *caller_ask(Caller *caller, const char *type, const char *members)
{
    const json_t *reply = caller_reply(caller, caller_send(caller, type, members));
    assert_string_equal(message_text(json_object_get(reply, "error"), "message"), "");
    return reply;
}

void caller_be_denied(Caller *caller, const char *type, const char *members, const char *code,
                      const char *part)
{
    const json_t *reply = caller_reply(caller, caller_send(caller, type, members));
    assert_member(reply, "error", part);
    assert_string_equal(message_text(json_object_get(reply, "error"), "code"), code);
}

void caller_plan(Caller *caller, int fault, const char *marker, const char *lasts)
{
    g_autoptr(json_t) plan = json_pack("{si so}", "fault", fault, "spec", mock_spec(marker, lasts));
    g_autofree char *members = json_dumps(plan, 0);
    caller_ask(caller, "plan", members);
}

void caller_inject(Caller *caller, int fault, const char *marker, const char *lasts)
{
    g_autofree char *members = g_strdup_printf("{'fault': %d}", fault);
    caller_plan(caller, fault, marker, lasts);
    caller_ask(caller, "prepare", members);
    caller_ask(caller, "apply", members);
    assert_true(rig_has(caller->rig, marker));
}

void assert_member(const json_t *message, const char *key, const char *part)
{
    g_autofree char *text =
        json_dumps(json_object_get(message, key), JSON_COMPACT | JSON_ENCODE_ANY);
    if (!text || !strstr(g_strdelimit(text, "\"", '\''), part))
        fail_msg("expected %s in '%s', which is %s", part, key, text ? text : "absent");
}
