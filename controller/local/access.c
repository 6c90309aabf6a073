#include "controller/local/access.h"

#include <unistd.h>

void access_set_error(GError **error, int number, const char *action, const char *path)
{
    if ((number == EACCES || number == EPERM) && geteuid() != 0)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "this needs root, so run it with sudo: cannot %s %s", action, path);
    else
        error_set_errno(error, number, "cannot %s %s", action, path);
}
