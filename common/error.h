/* One error convention: a function returns false or NULL and sets a GError, callers add context
 * with g_prefix_error, and the top prints it once. Outputs are untouched on failure. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <stdbool.h>

#define SQUALL_ERROR (error_quark())
GQuark error_quark(void);

/* Each code leads to the verdict of the same meaning. */
typedef enum {
    ERROR_INVALID, /* bad file or usage */
    ERROR_REFUSED, /* a limit, an empty target, or something this host cannot do */
    ERROR_FAILED,  /* Squall itself failed */
} ErrorCode;

/* Sets the error and is false, for `return raise_error(error, ERROR_REFUSED, "...")`. */
#define raise_error(error, code, ...)                                                              \
    ({                                                                                             \
        g_set_error(error, SQUALL_ERROR, code, __VA_ARGS__);                                       \
        false;                                                                                     \
    })

/* The same with ERROR_FAILED, and the text of errno `number` after a colon. */
#define raise_errno(error, number, ...)                                                            \
    ({                                                                                             \
        error_set_errno(error, number, __VA_ARGS__);                                               \
        false;                                                                                     \
    })

void error_set_errno(GError **error, int number, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* The code of any error: ERROR_FAILED for one that a library set. */
ErrorCode error_code(const GError *error);
