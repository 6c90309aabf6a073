#include "common/text.h"

#include <stdbool.h>

static bool is_printable(gunichar character)
{
    bool steers_lines = character >= 0x2028 && character <= 0x202e;
    bool isolates_direction = character >= 0x2066 && character <= 0x2069;
    return character == '\t' ||
           !(g_unichar_iscntrl(character) || steers_lines || isolates_direction);
}

char *text_printable(const char *text, gssize length)
{
    const char *end = text + (length < 0 ? strlen(text) : (size_t)length);
    GString *result = g_string_new(NULL);
    while (text < end) {
        gunichar character = g_utf8_get_char_validated(text, end - text);
        if (!g_unichar_validate(character)) {
            g_string_append_printf(result, "\\x%02x", (unsigned char)*text++);
            continue;
        }
        if (is_printable(character))
            g_string_append_unichar(result, character);
        else
            g_string_append_printf(result, character < 0x80 ? "\\x%02x" : "\\u%04x", character);
        text = g_utf8_next_char(text);
    }
    return g_string_free(result, FALSE);
}

char *text_abridge(const char *text, glong limit)
{
    g_autofree char *whole = text_printable(text, -1);
    glong length = g_utf8_strlen(whole, -1);
    if (length <= limit)
        return g_steal_pointer(&whole);
    g_autofree char *head = g_utf8_substring(whole, 0, limit / 2);
    return g_strconcat(head, "...", g_utf8_offset_to_pointer(whole, length - limit / 2), NULL);
}

void text_join(GString *list, const char *separator, const char *item)
{
    if (list->len > 0)
        g_string_append(list, separator);
    g_string_append(list, item);
}
