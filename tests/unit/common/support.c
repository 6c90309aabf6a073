#include "tests/unit/common/support.h"

void assert_json(json_t *json, const char *expected)
{
    g_autoptr(json_t) owned = json;
    g_autofree char *text = json_dumps(owned, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_string_equal(g_strdelimit(text, "\"", '\''), expected);
}
