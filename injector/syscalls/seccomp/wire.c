#include "injector/syscalls/seccomp/wire.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/protocol.h"
#include "injector/kinds.h"

typedef union {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
} Enclosed;

bool wire_send(int socket, const char *text, int fd)
{
    Enclosed enclosed = {.bytes = {0}};
    enclosed.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(enclosed.bytes + CMSG_LEN(0), &fd, sizeof fd);
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)text, strlen(text)},
                             .msg_iovlen = 1,
                             .msg_control = &enclosed,
                             .msg_controllen = sizeof enclosed};
    return TEMP_FAILURE_RETRY(syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL, WIRE_MARK)) >= 0;
}

char *wire_receive(int socket, int *fd)
{
    g_autofree char *text = g_malloc(WIRE_MAX_BYTES);
    Enclosed enclosed = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){text, WIRE_MAX_BYTES},
                             .msg_iovlen = 1,
                             .msg_control = &enclosed,
                             .msg_controllen = CMSG_LEN(sizeof *fd)};
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (length <= 0 || enclosed.header.cmsg_type != SCM_RIGHTS)
        return NULL;
    memcpy(fd, enclosed.bytes + CMSG_LEN(0), sizeof *fd);
    return g_strndup(text, length);
}

bool wire_is_cut(int fd)
{
    struct pollfd watch = {.fd = fd};
    return TEMP_FAILURE_RETRY(poll(&watch, 1, 0)) > 0 && (watch.revents & POLLHUP);
}

static char *keeper_socket_name(const char *cgroup)
{
    g_autofree char *name = g_path_get_basename(cgroup);
    return g_strconcat(name, ".keeper", NULL);
}

int keeper_socket_connect(const char *cgroup)
{
    g_autofree char *name = keeper_socket_name(cgroup);
    return folder_socket_open(state_directory(), name, SOCK_SEQPACKET, false);
}

int keeper_socket_listen(const char *cgroup)
{
    g_autofree char *name = keeper_socket_name(cgroup);
    return folder_socket_open(state_directory(), name, SOCK_SEQPACKET, true);
}

void keeper_socket_remove(const char *cgroup)
{
    g_autofree char *name = keeper_socket_name(cgroup);
    g_autofree char *path = g_build_filename(state_directory(), name, NULL);
    unlink(path);
}
