/* The process that undoes the journal if the agent dies, and kills it first if it freezes. */
#include "agent/warden.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "agent/agent.h"
#include "injector/injector.h"

#define EXIT_USAGE 2

typedef struct {
    bool connected;
    bool expecting; /* beats */
    int missed;
} Watch;

static void send_byte(char byte)
{
    send(WARDEN_SOCKET, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void watch_listen(Watch *watch)
{
    char byte;
    if (recv(WARDEN_SOCKET, &byte, 1, 0) != 1) {
        watch->connected = false;
        return;
    }
    watch->missed = 0;
    watch->expecting = byte == WARDEN_BEAT;
    if (watch->expecting)
        send_byte(WARDEN_BEAT);
}

/* Returns once the agent is dead, and so can add nothing to the journal. */
static void watch_agent(void)
{
    Watch watch = {.connected = true};
    send_byte(WARDEN_REST);
    for (;;) {
        struct pollfd sources[] = {
            {.fd = WARDEN_AGENT_PIDFD, .events = POLLIN},
            {.fd = watch.connected ? WARDEN_SOCKET : -1, .events = POLLIN},
        };
        int timeout = watch.expecting ? WARDEN_INTERVAL / MILLISECOND : -1;
        int ready = poll(sources, G_N_ELEMENTS(sources), timeout);
        if (sources[0].revents)
            return;
        if (sources[1].revents)
            watch_listen(&watch);
        else if (ready == 0 && ++watch.missed >= WARDEN_PATIENCE)
            watch.expecting = pidfd_send_signal(WARDEN_AGENT_PIDFD, SIGKILL, NULL, 0) < 0;
    }
}

static bool was_started_by_agent(void)
{
    int type = 0;
    getsockopt(WARDEN_SOCKET, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_SEQPACKET &&
           (pidfd_send_signal(WARDEN_AGENT_PIDFD, 0, NULL, 0) == 0 || errno == ESRCH);
}

int warden_main(void)
{
    if (!was_started_by_agent()) {
        g_printerr("squall: only an agent can start a warden\n");
        return EXIT_USAGE;
    }
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        sigaction(ignored[i], &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    close_range(WARDEN_SOCKET, WARDEN_AGENT_PIDFD, CLOSE_RANGE_CLOEXEC);

    watch_agent();
    g_autoptr(Journal) journal = journal_open(state_directory(), NULL);
    if (!journal)
        return EXIT_FAILURE;
    json_decref(injector_recover(journal));
    return EXIT_SUCCESS;
}
