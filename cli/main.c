#include <fcntl.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sys/prctl.h>

#include "cli/command.h"
#include "controller/verdict.h"

/* Otherwise a socket could become descriptor 1, and have the result written to it. These are not
 * close-on-exec, since children need them too. */
static bool standard_descriptors_open(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    /* The BPF hooks spare sockets by this name, whatever the file is called. Threads inherit it. */
    prctl(PR_SET_NAME, "squall");
    if (!standard_descriptors_open())
        return VERDICT_ERROR;
    /* A parent may have left it ignored, which would discard every child's exit status. */
    signal(SIGCHLD, SIG_DFL);
    /* OpenSSL would free its locks at exit, under threads that are still using them: libnats frees
     * a closed connection's TLS state later, on a thread of its own, and a handshake may be under
     * way. This counts only if it comes before any other use of OpenSSL. */
    if (!OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL))
        return VERDICT_ERROR;
    return command_dispatch(argc > 0 ? argv + 1 : argv);
}
