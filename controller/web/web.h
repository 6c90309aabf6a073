/* The files of this folder but its C, and "dygraph.js" and "dygraph.css", as they were at build. */
#pragma once

#include <glib.h>

/* A new reference, or NULL if there is no such file. A NUL follows the data. */
GBytes *web_file(const char *name);

/* The text of files that exist, and then `ending`. `names` ends with NULL. */
char *web_files_join(const char *const *names, const char *ending);
