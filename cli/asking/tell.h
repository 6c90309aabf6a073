/* What `approve` and `note` share: telling a run something. */
#pragma once

#include "cli/command.h"

/* The run is the first operand. Prints the outcome, and returns the exit status. */
int tell_run(const Invocation *invocation, const char *verb, const char *text);
