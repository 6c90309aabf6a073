/* Threads that work beside a loop. */
#pragma once

#include <glib.h>

/* It has the process's name, and takes no signal. */
GThread *thread_start(GThreadFunc function, void *data);

/* The same, for one that nobody joins. */
void thread_start_detached(GThreadFunc function, void *data);
