#include "injector/syscalls/seccomp/keeper.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/protocol.h"
#include "injector/syscalls/seccomp/gate.h"
#include "injector/syscalls/seccomp/wire.h"

enum { WATCH_COMMAND, WATCH_LISTENER, WATCH_AGENT, WATCH_SERVER, WATCH_BELL, WATCHES };

typedef struct {
    const char *cgroup;
    Gate *gate;
    bool armed;
    struct pollfd watches[WATCHES]; /* -1 for one that is not watched */
} Keeper;

static void keeper_on_command(Keeper *keeper)
{
    int command = g_steal_fd(&keeper->watches[WATCH_COMMAND].fd);
    int *listener = &keeper->watches[WATCH_LISTENER].fd;
    g_autofree char *text = wire_receive(command, listener);
    if (text)
        gate_start(keeper->gate, *listener, command);
}

/* Takes the gauge, unless it fails first. */
static Trap *orders_to_trap(const json_t *orders, int *gauge)
{
    if (!json_object_get(orders, "spec"))
        return NULL;
    g_autoptr(Node) step = node_from_json(json_object_get(orders, "spec"));
    g_autoptr(FaultSpec) spec = fault_spec_load(step, NULL, NULL);
    g_autofree char *path = g_strcompress(message_text(orders, "path"));
    return spec ? trap_new(spec, *path ? path : NULL, message_integer(orders, "seed"),
                           g_steal_fd(gauge), NULL)
                : NULL;
}

/* An agent that only plans hangs up without orders. */
static bool keeper_take_orders(Keeper *keeper, int agent)
{
    auto_fd gauge = -1;
    g_autofree char *text = wire_receive(agent, &gauge);
    g_autoptr(json_t) orders = text ? json_loads(text, 0, NULL) : NULL;
    Trap *trap = orders_to_trap(orders, &gauge);
    if (!trap)
        return false;
    gate_arm(keeper->gate, trap, screen_new(json_object_get(orders, "protected")));
    keeper->armed = true;
    keeper_socket_remove(keeper->cgroup);
    fd_clear(&keeper->watches[WATCH_SERVER].fd);
    return send(agent, "", 1, MSG_NOSIGNAL) == 1;
}

static void keeper_on_agent(Keeper *keeper)
{
    int *agent = &keeper->watches[WATCH_AGENT].fd;
    char byte = 0;
    if (!(keeper->armed ? read(*agent, &byte, 1) == 1 : keeper_take_orders(keeper, *agent))) {
        gate_disarm(keeper->gate);
        fd_clear(agent);
    }
    gate_release(keeper->gate, true);
}

static void keeper_turn(Keeper *keeper)
{
    struct pollfd *watches = keeper->watches;
    Instant due = gate_release(keeper->gate, false);
    Duration left = due - clock_now();
    left = MAX(left, 0);
    struct timespec timeout = {left / SECOND, left % SECOND};
    watches[WATCH_SERVER].events = watches[WATCH_AGENT].fd < 0 ? POLLIN : 0;
    if (ppoll(watches, WATCHES, due == NEVER ? NULL : &timeout, NULL) <= 0)
        return;
    if (watches[WATCH_BELL].revents)
        eventfd_read(watches[WATCH_BELL].fd, &(eventfd_t){0});
    if (watches[WATCH_LISTENER].revents & POLLHUP)
        watches[WATCH_LISTENER].fd = -1;
    if (watches[WATCH_COMMAND].revents)
        keeper_on_command(keeper);
    if (watches[WATCH_AGENT].revents)
        keeper_on_agent(keeper);
    else if (watches[WATCH_SERVER].revents)
        watches[WATCH_AGENT].fd = accept4(watches[WATCH_SERVER].fd, NULL, NULL, SOCK_CLOEXEC);
}

/* It outlasts the agent's connection too, so that the agent can take a hang-up for a death. */
static bool keeper_is_needed(const Keeper *keeper)
{
    const struct pollfd *watches = keeper->watches;
    return watches[WATCH_COMMAND].fd >= 0 || watches[WATCH_LISTENER].fd >= 0 ||
           watches[WATCH_AGENT].fd >= 0;
}

int keeper_main(const char *cgroup)
{
    g_file_set_contents_full("/proc/self/oom_score_adj", "-1000", -1, G_FILE_SET_CONTENTS_NONE, 0,
                             NULL);
    prctl(PR_SET_TIMERSLACK, 1);
    int bell = eventfd(0, EFD_CLOEXEC);
    Keeper keeper = {
        .cgroup = cgroup,
        .gate = gate_new(bell),
        .watches = {[WATCH_COMMAND] = {.fd = STDIN_FILENO, .events = POLLIN},
                    [WATCH_LISTENER] = {.fd = -1},
                    [WATCH_AGENT] = {.fd = -1, .events = POLLIN},
                    [WATCH_SERVER] = {.fd = STDOUT_FILENO},
                    [WATCH_BELL] = {.fd = bell, .events = POLLIN}},
    };
    while (bell >= 0 && keeper_is_needed(&keeper))
        keeper_turn(&keeper);
    keeper_socket_remove(cgroup);
    /* The gate's thread may still be running, so the gate stays in scope to the end. */
    exit(bell < 0);
}
