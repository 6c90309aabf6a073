#include "probes/metrics/labels.h"

#include <string.h>

void blanks_skip(const char **at)
{
    while (**at == ' ' || **at == '\t')
        ++*at;
}

bool word_take(const char **at, const char *word)
{
    blanks_skip(at);
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

size_t name_length(const char *at)
{
    size_t length = 0;
    while (g_ascii_isalnum(at[length]) || at[length] == '_' || at[length] == ':')
        length++;
    return g_ascii_isdigit(*at) ? 0 : length;
}

/* A backslash that escapes nothing stays, so a pattern may say `\d` as well as `\\d`. */
static char *quoted_take(const char **at)
{
    blanks_skip(at);
    char quote = **at;
    if (quote != '"' && quote != '\'')
        return NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    for (++*at; **at != quote; ++*at) {
        if (**at == '\0' || **at == '\n')
            return NULL;
        char next = (*at)[1];
        bool escaped = **at == '\\' && (next == '\\' || next == quote || next == 'n');
        *at += escaped;
        g_string_append_c(text, escaped && next == 'n' ? '\n' : **at);
    }
    ++*at;
    return g_utf8_make_valid(text->str, (gssize)text->len);
}

static bool label_take(const char **at, GArray *labels)
{
    const char *name = *at;
    size_t length = name_length(name);
    *at += length;
    blanks_skip(at);
    Label label = {.negated = **at == '!'};
    label.is_pattern = word_take(at, "=~") || word_take(at, "!~");
    if (length == 0 || !(label.is_pattern || word_take(at, "=") || word_take(at, "!=")))
        return false;
    label.text = quoted_take(at);
    if (!label.text)
        return false;
    label.name = g_strndup(name, length);
    g_array_append_val(labels, label);
    return true;
}

static void label_clear(void *label)
{
    g_free(((Label *)label)->name);
    g_free(((Label *)label)->text);
}

GArray *labels_take(const char **at)
{
    g_autoptr(GArray) labels = g_array_new(false, false, sizeof(Label));
    g_array_set_clear_func(labels, label_clear);
    if (!word_take(at, "{"))
        return g_steal_pointer(&labels);
    while (!word_take(at, "}"))
        if (!label_take(at, labels) || !(word_take(at, ",") || **at == '}'))
            return NULL;
    return g_steal_pointer(&labels);
}
