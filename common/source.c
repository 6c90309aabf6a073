#include "common/source.h"

#include "common/text.h"

#define QUOTED_CHARACTERS 120

Source *source_new(const char *name, const char *text, size_t length)
{
    Source *source = g_atomic_rc_box_new0(Source);
    source->name = text_printable(name, -1);
    source->text = g_string_free(g_string_new_len(text, (gssize)length), FALSE);
    source->length = length;
    return source;
}

Source *source_ref(Source *source)
{
    return source ? g_atomic_rc_box_acquire(source) : NULL;
}

static void source_clear(void *data)
{
    Source *source = data;
    g_free(source->name);
    g_free(source->text);
}

void source_unref(Source *source)
{
    if (source)
        g_atomic_rc_box_release_full(source, source_clear);
}

/* The size of the line break at `at`, or 0. */
static size_t break_size(const char *at)
{
    static const char *const breaks[] = {"\r\n", "\n", "\r", "\xc2\x85", "\u2028", "\u2029"};
    for (size_t i = 0; i < G_N_ELEMENTS(breaks); i++)
        if (*at == *breaks[i] && strncmp(at, breaks[i], strlen(breaks[i])) == 0)
            return strlen(breaks[i]);
    return 0;
}

void source_locate(const Source *source, size_t offset, unsigned *line, unsigned *column)
{
    *line = *column = 1;
    for (size_t at = 0; at < MIN(offset, source->length);) {
        size_t size = break_size(source->text + at);
        if (size > 0) {
            ++*line;
            *column = 1;
        } else if ((source->text[at] & 0xc0) != 0x80) {
            ++*column;
        }
        at += MAX(size, 1);
    }
}

char *source_line(const Source *source, unsigned line)
{
    const char *start = source->text;
    const char *end = start + source->length;
    while (line > 1 && start < end) {
        size_t size = break_size(start);
        line -= size > 0;
        start += MAX(size, 1);
    }
    const char *stop = start;
    while (stop < end && break_size(stop) == 0)
        stop++;
    return g_utf8_make_valid(start, stop - start);
}

static char *printable_part(const char *text, glong from, glong to)
{
    g_autofree char *part = g_utf8_substring(text, from, to);
    return text_printable(part, -1);
}

/* Adds blanks as wide as `text`, whatever the terminal's tab stops. */
static void append_blanks(GString *quote, const char *text)
{
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        if (character == '\t')
            g_string_append_c(quote, '\t');
        else if (!g_unichar_iszerowidth(character))
            g_string_append(quote, g_unichar_iswide(character) ? "  " : " ");
    }
}

char *source_quote(const Source *source, unsigned line, unsigned column)
{
    g_autofree char *text = source_line(source, line);
    glong length = g_utf8_strlen(text, -1);
    glong caret = CLAMP((glong)column - 1, 0, length);
    glong first = length > QUOTED_CHARACTERS ? MAX(0, caret - QUOTED_CHARACTERS / 2) : 0;
    glong last = MIN(length, first + QUOTED_CHARACTERS);
    g_autofree char *before = printable_part(text, first, caret);
    g_autofree char *after = printable_part(text, caret, last);
    g_autofree char *lead = g_strconcat("  ", first > 0 ? "..." : "", before, NULL);

    GString *quote = g_string_new(lead);
    g_string_append_printf(quote, "%s%s\n", after, last < length ? "..." : "");
    append_blanks(quote, lead);
    g_string_append_c(quote, '^');
    return g_string_free(quote, FALSE);
}
