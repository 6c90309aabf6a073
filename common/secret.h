/* Credentials, which an experiment names and need not hold. */
#pragma once

#include "common/params.h"

/* At most one is set. */
typedef struct {
    char *env;  /* the name of a variable */
    char *file; /* a path */
    char *text; /* the value itself */
} Secret;

/* Secret: from `{env: NAME}`, `{file: PATH}` or plain text. Loading reads nothing, and the value
 * is never shown. */
extern const ParamType param_secret;

bool secret_is_set(const Secret *secret);

/* The value: one line that is not empty, without the line break that ended it. Otherwise
 * ERROR_REFUSED, with a message that shows none of it. */
char *secret_read(const Secret *secret, GError **error);

/* The whole of a file of credentials, such as a key. Fails in the same way. */
GString *secret_file_read(const char *path, GError **error);

/* The keys of a secret that is a map. */
extern const Param secret_params[];
