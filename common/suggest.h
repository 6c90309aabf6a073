/* The nearest known name, for messages about a misspelt one. */
#pragma once

#include <stdbool.h>

/* What to append to "unknown key 'x'": "; did you mean 'y'?", or else the known names if they are
 * few. `names` ends with NULL. The caller frees the result. */
char *suggest_name(const char *given, const char *const *names);

/* Whether two slips of the keyboard, or fewer, make `given` of `name`. */
bool suggest_is_typo(const char *given, const char *name);
