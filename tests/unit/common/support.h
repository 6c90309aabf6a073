/* What the tests of common/ share. */
#pragma once

#include "tests/unit/checks.h"

/* An input, and the result or a part of the message that it should give. */
typedef struct {
    const char *input, *expected;
} Case;

/* Compares with compact JSON, in which ' stands for ". Takes ownership of `json`. */
void assert_json(json_t *json, const char *expected);
