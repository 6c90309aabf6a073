#include "probes/net/sockets.h"

#include <sys/socket.h>

#include "probes/methods.h"

#define DESCRIPTORS_PER_LOOKUP 3

/* Left for the rest of the process, which must still be able to start a rollback. */
#define SPARE_DESCRIPTORS 64

void sockets_init(Sockets *sockets, const ProbeSpec *spec)
{
    double requests = MIN(spec->rate * (double)spec->timeout / SECOND + 1, PROBE_MAX_OUTSTANDING);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t wanted =
        limit.rlim_cur + (rlim_t)requests + (rlim_t)PROBE_MAX_LOOKUPS * DESCRIPTORS_PER_LOOKUP;
    const struct rlimit raised = {MIN(wanted, limit.rlim_max), limit.rlim_max};
    sockets->descriptor_limit =
        setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

int sockets_make(const Sockets *sockets, int domain, int type, const char **obstacle)
{
    *obstacle = NULL;
    auto_fd fd = socket(domain, type | SOCK_CLOEXEC, 0);
    if (fd < 0 && errno == EAFNOSUPPORT)
        return -1;
    if (fd < 0 || (rlim_t)fd + SPARE_DESCRIPTORS > sockets->descriptor_limit) {
        *obstacle = OBSTACLE_DESCRIPTORS;
        return -1;
    }
    /* Closing with a reset leaves no TIME_WAIT, which would use up the ports at 470 a second. */
    const struct linger reset = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    return g_steal_fd(&fd);
}
