/* The nearest known name, for messages about a misspelt one. */
#pragma once

/* What to append to "unknown key 'x'": "; did you mean 'y'?", or else the known names if they are
 * few. `names` ends with NULL. The caller frees the result. */
char *suggest_name(const char *given, const char *const *names);
