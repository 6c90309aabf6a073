/* Threads that work beside a loop. */
#pragma once

#include <glib.h>

/* Starts one that nobody joins. It has the process's name, and takes no signal. */
void thread_start_detached(GThreadFunc function, void *data);
