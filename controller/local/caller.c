#include "controller/local/caller.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

static bool id_read(const char *variable, unsigned *id, GError **error)
{
    const char *text = g_getenv(variable);
    guint64 number = 0;
    if (!text || !g_ascii_string_to_unsigned(text, 10, 0, G_MAXUINT32 - 1, &number, NULL))
        return raise_error(error, ERROR_INVALID,
                           "%s is not an id, so the command's user is not known", variable);
    *id = (unsigned)number;
    return true;
}

static void caller_set(Caller *caller, const char *variable, const char *value)
{
    caller->environment = value ? g_environ_setenv(caller->environment, variable, value, true)
                                : g_environ_unsetenv(caller->environment, variable);
}

static void caller_find_groups(Caller *caller, const char *name)
{
    caller->group_count = 1;
    do {
        caller->groups = g_renew(gid_t, caller->groups, caller->group_count);
        caller->groups[0] = caller->gid;
    } while (name && getgrouplist(name, caller->gid, caller->groups, &caller->group_count) < 0);
}

bool caller_find(Caller *caller, GError **error)
{
    *caller = (Caller){.environment = g_get_environ()};
    if (geteuid() != 0 || !g_getenv("SUDO_UID"))
        return true;
    if (!id_read("SUDO_UID", &caller->uid, error) || !id_read("SUDO_GID", &caller->gid, error))
        return false;
    caller->differs = true;
    const struct passwd *account = getpwuid(caller->uid);
    g_autofree char *name = g_strdup(account ? account->pw_name : NULL);
    caller_set(caller, "HOME", account ? account->pw_dir : "/");
    caller_set(caller, "USER", name);
    caller_set(caller, "LOGNAME", name);
    caller_find_groups(caller, name);
    return true;
}

void caller_clear(Caller *caller)
{
    g_free(caller->groups);
    g_strfreev(caller->environment);
}

char *caller_name(void)
{
    const char *behind = geteuid() == 0 ? g_getenv("SUDO_USER") : NULL;
    return g_utf8_make_valid(behind ? behind : g_get_user_name(), -1);
}

bool caller_become(const Caller *caller)
{
    return !caller->differs || (setgroups(caller->group_count, caller->groups) == 0 &&
                                setgid(caller->gid) == 0 && setuid(caller->uid) == 0);
}
