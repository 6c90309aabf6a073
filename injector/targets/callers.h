/* The command lines of Squall and of whatever started it. They often hold the very pattern that
 * `args` looks for, as `sudo squall inject --args worker` does. */
#pragma once

#include "injector/targets/process.h"

typedef struct Callers Callers;

Callers *callers_new(void);
void callers_free(Callers *callers);

/* Removes from an array of Process each one with the command line of a Squall process or of an
 * ancestor of one, which covers their subshells. Lines seen in earlier calls still count. */
bool callers_remove(Callers *callers, GArray *processes, GError **error);
