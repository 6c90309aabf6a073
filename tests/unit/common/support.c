#include "tests/unit/common/support.h"

Node *parsed(const char *text)
{
    g_autoptr(GError) error = NULL;
    Node *node = document_parse("f.yaml", text, strlen(text), &error);
    assert_string_equal(error ? error->message : "", "");
    return node;
}

void assert_holds(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("expected \"%s\" in \"%s\"", part, text ? text : "(nothing)");
}

void assert_error(GError **error, ErrorCode code, const char *part)
{
    assert_holds(*error ? (*error)->message : NULL, part);
    assert_true(g_error_matches(*error, SQUALL_ERROR, code));
    g_clear_error(error);
}

void assert_json(json_t *json, const char *expected)
{
    g_autoptr(json_t) owned = json;
    g_autofree char *text = json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_string_equal(g_strdelimit(text, "\"", '\''), expected);
}
