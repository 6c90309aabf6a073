/* How a run came out. */
#pragma once

#include "common/error.h"

/* Each value is the exit status. */
typedef enum {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_INVALID,
    VERDICT_ABORTED,
    VERDICT_REFUSED,
    VERDICT_INCONCLUSIVE,
    VERDICT_ERROR,
} Verdict;

/* "passed" */
const char *verdict_name(Verdict verdict);

/* Invalid, refused or error, by the error's code. */
Verdict verdict_of_error(const GError *error);

/* The reverse. Any other verdict gives ERROR_FAILED. */
ErrorCode verdict_error_code(Verdict verdict);

/* Whether `verdict` wins when both apply. False if they are the same. */
bool verdict_outranks(Verdict verdict, Verdict other);
