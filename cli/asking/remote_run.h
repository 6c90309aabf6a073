/* `squall run NAME --server URL` */
#pragma once

#include "cli/command.h"

/* Starts the server's experiment, follows it, and prints its verdict. Returns the exit status. */
int remote_run_main(const Invocation *invocation);
