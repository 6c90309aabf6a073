#include "probes/net/sockets.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/netns.h"
#include "probes/methods.h"

#define DESCRIPTORS_PER_LOOKUP 3

/* Left for the rest of the process, which must still be able to start a rollback. */
#define SPARE_DESCRIPTORS 64

void sockets_init(Sockets *sockets, const ProbeSpec *spec)
{
    sockets->inside = probe_is_inside(spec);
    double requests = MIN(spec->rate * (double)spec->timeout / SECOND + 1, PROBE_MAX_OUTSTANDING);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t wanted =
        limit.rlim_cur + (rlim_t)requests + (rlim_t)PROBE_MAX_LOOKUPS * DESCRIPTORS_PER_LOOKUP;
    const struct rlimit raised = {MIN(wanted, limit.rlim_max), limit.rlim_max};
    sockets->descriptor_limit =
        setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

void sockets_clear(Sockets *sockets)
{
    g_clear_pointer(&sockets->netns_path, g_free);
}

void sockets_move(Sockets *sockets, const Whereabouts *whereabouts)
{
    sockets_clear(sockets);
    sockets->netns_path = g_strdup(whereabouts->netns_path);
    sockets->netns_inode = whereabouts->netns_inode;
}

/* The path may have come to mean another namespace, as when a process id is reused. */
static int sockets_make_inside(const Sockets *sockets, int domain, int type, const char **obstacle)
{
    auto_fd fd = sockets->netns_path ? open(sockets->netns_path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_ino != sockets->netns_inode) {
        bool starved = sockets->netns_path && fd < 0 && (errno == EMFILE || errno == ENFILE);
        *obstacle = starved ? OBSTACLE_DESCRIPTORS : "the probe has no namespace to run inside";
        return -1;
    }
    const Netns netns = {fd, status.st_ino, .label = sockets->netns_path};
    int made = netns_socket(&netns, domain, type, 0, NULL);
    if (made < 0)
        *obstacle = "Squall cannot make a socket inside the target";
    return made;
}

int sockets_make(const Sockets *sockets, int domain, int type, const char **obstacle)
{
    *obstacle = NULL;
    auto_fd fd = sockets->inside ? sockets_make_inside(sockets, domain, type, obstacle)
                                 : socket(domain, type | SOCK_CLOEXEC, 0);
    if (fd < 0 && (*obstacle || errno == EAFNOSUPPORT))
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
