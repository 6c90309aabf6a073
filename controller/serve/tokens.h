/* Who may call a server. The file has a line `NAME ROLE TOKEN` for each token, and is read for each
 * request. No message shows any of its text. */
#pragma once

#include "common/error.h"

#define TOKEN_MIN_LENGTH 32
#define TOKEN_NAME_MAX_BYTES 64

/* Each may do what those before it may. */
typedef enum { ROLE_NONE, ROLE_READ, ROLE_OPERATOR } Role;

/* "read" */
const char *role_name(Role role);

typedef struct {
    Role role;
    char name[TOKEN_NAME_MAX_BYTES + 1];
} Bearer;

/* Makes the file, with a token of each role, unless it exists. */
bool tokens_create(const char *path, GError **error);

/* The role is ROLE_NONE unless the file lists `token`. `flaw` is set if a line was passed over, or
 * the whole file, and the other lines still count. */
Bearer tokens_identify(const char *path, const char *token, GError **flaw);
