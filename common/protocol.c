#include "common/protocol.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/path.h"

#define SOCKET_NAME "agent.sock"

static const char *const error_names[] = {
    [ERROR_INVALID] = "invalid",
    [ERROR_REFUSED] = "refused",
    [ERROR_FAILED] = "failed",
};

bool user_is_trusted(uid_t user)
{
    g_autofree char *number = g_strdup_printf("%u", user);
    return user == geteuid() || g_strcmp0(g_getenv("SUDO_UID"), number) == 0;
}

const char *state_directory(void)
{
    const char *named = path_from_environment("SQUALL_STATE_DIR");
    return named ? named : "/var/lib/squall";
}

/* A socket's address holds only 108 bytes, so the folder is named by a descriptor. */
int folder_socket_open(const char *directory, const char *name, int type, bool listening)
{
    auto_fd folder = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_fd fd = folder < 0 ? -1 : socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
    if (!listening)
        return connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? -1 : g_steal_fd(&fd);
    /* bind gives the file the mode of the socket, so it is never open to others. */
    if (fchmod(fd, S_IRUSR | S_IWUSR) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return g_steal_fd(&fd);
}

int agent_socket_connect(const char *directory)
{
    return folder_socket_open(directory, SOCKET_NAME, SOCK_STREAM, false);
}

int agent_socket_listen(const char *directory)
{
    agent_socket_remove(directory);
    return folder_socket_open(directory, SOCKET_NAME, SOCK_STREAM, true);
}

void agent_socket_remove(const char *directory)
{
    g_autofree char *path = g_build_filename(directory, SOCKET_NAME, NULL);
    unlink(path);
}

pid_t agent_socket_trusted_peer(int fd)
{
    struct ucred peer;
    bool known = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0;
    return known && (peer.uid == 0 || peer.uid == geteuid()) ? peer.pid : -1;
}

const char *message_text(const json_t *message, const char *key)
{
    const char *text = json_string_value(json_object_get(message, key));
    return text ? text : "";
}

int64_t message_integer(const json_t *message, const char *key)
{
    return json_integer_value(json_object_get(message, key));
}

bool message_is(const json_t *message, const char *type)
{
    return g_str_equal(message_text(message, "type"), type);
}

json_t *json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text ? text : "", -1);
    return json_string(valid);
}

void message_set_error(json_t *message, const GError *error)
{
    json_object_set_new(message, "error",
                        json_pack("{ssso}", "code", error_names[error_code(error)], "message",
                                  json_text(error->message)));
}

bool message_check(const json_t *message, GError **error)
{
    const json_t *carried = json_object_get(message, "error");
    if (!carried)
        return true;
    ErrorCode code = ERROR_FAILED;
    for (size_t i = 0; i < G_N_ELEMENTS(error_names); i++)
        if (g_str_equal(message_text(carried, "code"), error_names[i]))
            code = (ErrorCode)i;
    return raise_error(error, code, "%s", message_text(carried, "message"));
}
