/* The command of a fault, which waits until the fault is in place. */
#pragma once

#include "common/child.h"

/* For the command of a fault: as the user who called sudo, and with this process's streams, or if
 * `quiet` with those of a `run` step. It waits before exec until it is released, and holds each
 * descriptor that is open now. `filter`, if not NULL, is from fault_spec_filter, and then it needs
 * a keeper. */
Child *child_hold(Loop *loop, char *const *argv, bool quiet, GBytes *filter, ChildExited on_exit,
                  void *context, GError **error);
