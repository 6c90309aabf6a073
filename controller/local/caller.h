/* The user who called sudo. */
#pragma once

#include <sys/types.h>

#include "common/error.h"

typedef struct {
    bool differs; /* from the user of this process; if not, only `environment` is set */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    char **environment;
} Caller;

/* Reads SUDO_UID and SUDO_GID, if this process is root. Clear `caller` also on failure. */
bool caller_find(Caller *caller, GError **error);
void caller_clear(Caller *caller);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Caller, caller_clear)

/* Who is acting, for the record: the user who called sudo, or else this one. */
char *caller_name(void);

/* Safe between fork and exec. Sets errno on failure. */
bool caller_become(const Caller *caller);
