/* Errors that may only mean that the user forgot sudo. */
#pragma once

#include "common/error.h"

/* Sets the error for `number`, an errno. It is a refusal that asks for root if rights are short. */
void access_set_error(GError **error, int number, const char *action, const char *path);
