/* `--help`. Each function returns the exit status. */
#pragma once

#include "cli/command.h"

/* If it was not asked for, it goes to stderr as a usage error. */
int help_print_overview(bool asked);

int help_print_command(const Invocation *invocation);

/* A name, and beside it what it does. */
void help_add_row(Page *page, const char *name, int width, const char *text);
