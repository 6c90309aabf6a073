/* How an inventory says that a host is reached, and the command line that follows from it. */
#pragma once

#include "common/params.h"

typedef struct {
    char *ssh;
    GArray *command; /* char * */
    bool local, sudo;
    char *squall;
} Way;

extern const Param way_params[];

void way_clear(Way *way);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Way, way_clear)

/* `entry` is the map that it was loaded from. */
bool way_check(const Way *way, const Node *entry, GError **error);

/* Of one that has passed the check, and is not local. */
GStrv way_command_line(const Way *way);
