#include "cli/terminal/lists.h"

static const char *array_text(const json_t *array, size_t index)
{
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

char *names_join(const json_t *names, size_t most, size_t total)
{
    size_t shown = MIN(json_array_size(names), most);
    total = MAX(total, json_array_size(names));
    GString *list = g_string_new(NULL);
    for (size_t i = 0; i < shown; i++)
        g_string_append_printf(list, "%s%s", i > 0 ? ", " : "", array_text(names, i));
    if (shown > 0 && total > shown)
        g_string_append_printf(list, " and %zu more", total - shown);
    return g_string_free(list, false);
}

void labelled_draw(Page *page, int column, const char *label, const char *text)
{
    if (!*text)
        return;
    page_pad(page, column);
    page_add(page, TONE_FAINT, "%s: ", label);
    page_paragraph(page, TONE_PLAIN, "%s", text);
}

void names_draw(Page *page, int column, const char *label, const json_t *names)
{
    g_autofree char *list = names_join(names, NAMES_MAX, 0);
    labelled_draw(page, column, label, list);
}

void rest_draw(Page *page, int column, size_t count, size_t most)
{
    if (count <= most)
        return;
    page_pad(page, column);
    page_paragraph(page, TONE_FAINT, "and %zu more, which --json lists", count - most);
}

void sentences_draw_some(const json_t *sentences, size_t most, int column, Tone tone, Page *page)
{
    for (size_t i = 0; i < MIN(json_array_size(sentences), most); i++) {
        page_pad(page, column);
        page_paragraph(page, tone, "%s", array_text(sentences, i));
    }
    rest_draw(page, column, json_array_size(sentences), most);
}

void sentences_draw(const json_t *sentences, int column, Tone tone, Page *page)
{
    sentences_draw_some(sentences, SIZE_MAX, column, tone, page);
}
