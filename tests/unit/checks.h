/* cmocka, with what it needs before it, and the helpers that the tests of several parts share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/document.h"

#define TEST(name) static void name(void **state G_GNUC_UNUSED)

/* A NULL text contains nothing. */
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)
static inline void check_contains(const char *text, const char *part, const char *file, int line)
{
    if (text && strstr(text, part))
        return;
    print_error("\"%s\" does not contain \"%s\"\n", text ? text : "(nothing)", part);
    _fail(file, line);
}

/* Checks the error's code and a part of its message, and clears it. */
static inline void assert_error(GError **error, ErrorCode code, const char *part)
{
    assert_contains(*error ? (*error)->message : NULL, part);
    assert_true(g_error_matches(*error, SQUALL_ERROR, code));
    g_clear_error(error);
}

/* The text as a file called test.yaml, which must parse. */
static inline Node *yaml_parse(const char *text)
{
    g_autoptr(GError) error = NULL;
    Node *node = document_parse("test.yaml", text, strlen(text), &error);
    assert_string_equal(error ? error->message : "", "");
    assert_non_null(node);
    return node;
}

/* JSON in which ' stands for ", and which must parse. */
static inline json_t *json_of(const char *text)
{
    g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
    json_t *value = json_loads(quoted, 0, NULL);
    assert_non_null(value);
    return value;
}

static inline char *repeated(const char *before, const char *piece, int times, const char *after)
{
    GString *text = g_string_new(before);
    for (int i = 0; i < times; i++)
        g_string_append(text, piece);
    return g_string_free(g_string_append(text, after), FALSE);
}
