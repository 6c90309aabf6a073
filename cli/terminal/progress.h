/* Shows a run as it goes: the live view on a terminal, plain lines elsewhere. Never blocks. */
#pragma once

#include "controller/observer.h"

typedef struct Progress Progress;

/* `plain` rules the live view out, for a terminal that another program is using. */
Progress *progress_new(int fd, bool plain);

Observer progress_observer(Progress *progress);

/* Clears the live view, waits briefly for what is queued, and frees it. */
void progress_close(Progress *progress);
