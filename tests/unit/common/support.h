/* What the tests of common/ share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/document.h"

#define TEST(name) static void name(void **state G_GNUC_UNUSED)

/* An input, and the result or a part of the message that it should give. */
typedef struct {
    const char *input, *expected;
} Case;

/* The text as a file called f.yaml, which must parse. */
Node *parsed(const char *text);

void assert_holds(const char *text, const char *part);

/* Checks the error's code and a part of its message, and clears it. */
void assert_error(GError **error, ErrorCode code, const char *part);

/* Compares with compact JSON, in which ' stands for ". Takes ownership of `json`. */
void assert_json(json_t *json, const char *expected);
