#include "cli/terminal/page.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/text.h"

/* A cell with less room than this starts on a line of its own, at the indent. */
#define CELL_MIN_COLUMNS 24
#define CELL_INDENT 6

#define RESET "\033[m"

/* By name, because a locale that SSH forwards is often not installed. */
static bool locale_is_utf8(void)
{
    const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *locale = g_getenv(variables[i]);
        if (locale && *locale)
            return strcasestr(locale, "UTF-8") || strcasestr(locale, "utf8");
    }
    return false;
}

Style style_detect(int fd)
{
    struct winsize size = {0};
    const char *terminal = g_getenv("TERM"), *no_colour = g_getenv("NO_COLOR");
    if (!terminal || !*terminal || g_str_equal(terminal, "dumb") ||
        ioctl(fd, TIOCGWINSZ, &size) < 0)
        return (Style){0};
    return (Style){.terminal = true,
                   .colour = !no_colour || !*no_colour,
                   .unicode = locale_is_utf8(),
                   .columns = size.ws_col ? size.ws_col : 80,
                   .rows = size.ws_row ? size.ws_row : 24};
}

Page *page_new(Style style)
{
    Page *page = g_new0(Page, 1);
    page->style = style;
    page->text = g_string_new(NULL);
    return page;
}

void page_free(Page *page)
{
    g_string_free(page->text, true);
    g_free(page);
}

/* An 8-bit terminal gets only ASCII, since it would take parts of UTF-8 for control codes. */
static char *page_clean(const Page *page, const char *text)
{
    g_autofree char *clean = g_strdelimit(text_printable(text, -1), "\t", ' ');
    bool ascii = page->style.terminal && !page->style.unicode;
    return ascii ? g_str_to_ascii(clean, "C") : g_steal_pointer(&clean);
}

/* The end of the longest start of clean text that fits in `room`, and its width. */
static const char *text_fit(const char *text, int room, int *width)
{
    *width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        int columns = g_unichar_iszerowidth(character) ? 0 : 1 + !!g_unichar_iswide(character);
        if (*width + columns > room)
            break;
        *width += columns;
    }
    return text;
}

int page_measure(const Page *page, const char *text)
{
    g_autofree char *clean = page_clean(page, text);
    int width = 0;
    text_fit(clean, G_MAXINT, &width);
    return width;
}

int page_room(const Page *page)
{
    return page->style.columns ? MAX(page->style.columns - 1 - page->column, 0) : G_MAXINT / 2;
}

static void page_put(Page *page, Tone tone, const char *clean)
{
    static const char *const codes[] = {
        [TONE_STRONG] = "1", [TONE_FAINT] = "2", [TONE_GOOD] = "32",
        [TONE_BAD] = "31",   [TONE_WARN] = "33", [TONE_ACCENT] = "36",
    };
    int room = page->clip ? page_room(page) : G_MAXINT, width = 0;
    const char *end = text_fit(clean, room, &width);
    const char *ellipsis = "";
    if (*end && room > 0) {
        end = text_fit(clean, room - 1, &width);
        ellipsis = page->style.unicode ? "…" : "~";
        width = room;
    }
    bool coloured = page->style.colour && tone != TONE_PLAIN && width > 0;
    if (coloured && tone == page->tone)
        g_string_truncate(page->text, page->text->len - strlen(RESET));
    else if (coloured)
        g_string_append_printf(page->text, "\033[%sm", codes[tone]);
    g_string_append_len(page->text, clean, end - clean);
    g_string_append(page->text, ellipsis);
    if (coloured)
        g_string_append(page->text, RESET);
    page->tone = coloured ? tone : TONE_PLAIN;
    page->column += width;
}

G_GNUC_PRINTF(2, 0)
static char *page_format(const Page *page, const char *format, va_list arguments)
{
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    return page_clean(page, text);
}

void page_add(Page *page, Tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *clean = page_format(page, format, arguments);
    va_end(arguments);
    page_put(page, tone, clean);
}

void page_mark(Page *page, Mark mark)
{
    static const struct {
        const char *unicode, *ascii;
        Tone tone;
    } marks[] = {
        [MARK_GOOD] = {"✓", "+", TONE_GOOD},   [MARK_BAD] = {"✗", "x", TONE_BAD},
        [MARK_UNSURE] = {"?", "?", TONE_WARN}, [MARK_ACTIVE] = {"●", "*", TONE_WARN},
        [MARK_IDLE] = {"·", "-", TONE_FAINT},
    };
    page_add(page, marks[mark].tone, "%s ",
             page->style.unicode ? marks[mark].unicode : marks[mark].ascii);
}

void page_pad(Page *page, int column)
{
    if (column > page->column)
        page_add(page, TONE_PLAIN, "%*s", column - page->column, "");
}

void page_cell(Page *page, int column)
{
    column = MAX(column, page->column + 2);
    if (page_room(page) - (column - page->column) < CELL_MIN_COLUMNS) {
        page_end_line(page);
        column = CELL_INDENT;
    }
    page_pad(page, column);
}

void page_end_line(Page *page)
{
    g_string_append_c(page->text, '\n');
    page->column = 0;
    page->tone = TONE_PLAIN;
}

/* A word that is longer than a line is kept whole, so that it can be copied. */
static const char *line_find_end(const char *text, int room)
{
    int width = 0;
    const char *end = text_fit(text, room, &width);
    if (!*end)
        return end;
    const char *space = memrchr(text, ' ', (size_t)(end - text) + 1);
    return space && space > text ? space : strchrnul(text + 1, ' ');
}

void page_paragraph(Page *page, Tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *clean = page_format(page, format, arguments);
    va_end(arguments);

    int indent = page->column;
    const char *rest = clean;
    do {
        page_pad(page, indent);
        const char *end = line_find_end(rest, page_room(page));
        g_autofree char *line = g_strndup(rest, (size_t)(end - rest));
        page_put(page, tone, line);
        page_end_line(page);
        rest = end + strspn(end, " ");
    } while (*rest);
}

void page_lines(Page *page, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        page_add(page, TONE_PLAIN, "%s", *line);
        page_end_line(page);
    }
}

void page_heading(Page *page, Tone tone, const char *title)
{
    if (page->text->len > 0)
        page_end_line(page);
    page_paragraph(page, tone, "%s", title);
}
