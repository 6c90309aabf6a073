#include "common/label.h"

#include "common/param_words.h"

char *label_compose(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_utf8_normalize(valid, -1, G_NORMALIZE_NFC);
}

static bool label_parse(const Param *param, const Node *node, void *value, GError **error)
{
    g_autofree char *written = NULL;
    if (!param_text.parse(param, node, &written, error))
        return false;
    *(char **)value = label_compose(written);
    return true;
}

const ParamType param_label = {"TEXT", sizeof(char *), label_parse, param_text_format,
                               param_text_clear};
