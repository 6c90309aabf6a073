#include "controller/fmea/csv_text.h"

#include <csv.h>

/* A spreadsheet that splits on semicolons or tabs does not honour the quotes of a file with
 * commas. So a cell may begin after any of these, and needs a guard there too. */
#define CELL_BREAKS ";\t\r\n"
#define GUARD '\''

typedef struct {
    struct csv_parser parser;
    GPtrArray *cells;
    GStringChunk *text; /* of the cells */
    unsigned row;
    bool stopped;
    CsvVisit visit;
    void *data;
    GError **error;
} Splitter;

/* Guards are skipped too: text that looks guarded gets one more, and so reads back unchanged. */
static bool starts_formula(const char *text)
{
    while (*text == GUARD || *text == '"' ||
           (!strchr(CELL_BREAKS, *text) && g_unichar_isspace(g_utf8_get_char(text))))
        text = g_utf8_next_char(text);
    return *text && strchr("=+-@\t\r", *text);
}

/* Up to and with the next of CELL_BREAKS. */
static size_t piece_length(const char *text)
{
    size_t length = strcspn(text, CELL_BREAKS);
    return length + (text[length] != '\0');
}

/* Makes each CRLF an LF, also where a second conversion has doubled the CR. */
static char *returns_drop(char *text)
{
    char *to = strchrnul(text, '\r');
    for (const char *from = to; *from; from++) {
        while (*from == '\n' && to > text && to[-1] == '\r')
            to--;
        *to++ = *from;
    }
    *to = '\0';
    return text;
}

static void cell_add(GString *csv, const char *cell)
{
    g_autofree char *text = g_utf8_make_valid(cell, -1);
    const char *at = returns_drop(text);
    const char *quote = strpbrk(at, ",\"" CELL_BREAKS) || starts_formula(at) ? "\"" : "";
    g_string_append(csv, quote);
    while (*at) {
        if (starts_formula(at))
            g_string_append_c(csv, GUARD);
        for (const char *end = at + piece_length(at); at < end; at++) {
            if (*at == '"')
                g_string_append_c(csv, '"');
            g_string_append_c(csv, *at);
        }
    }
    g_string_append(csv, quote);
}

void csv_add_line(GString *csv, const char *const *cells, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (i > 0)
            g_string_append_c(csv, ',');
        if (cells[i])
            cell_add(csv, cells[i]);
    }
    g_string_append_c(csv, '\n');
}

static bool is_guarded(const char *text)
{
    return *text == GUARD && starts_formula(text);
}

static char *cell_unguard(char *cell)
{
    char *to = cell;
    for (const char *from = cell; *from;) {
        from += is_guarded(from);
        size_t length = piece_length(from);
        memmove(to, from, length);
        to += length;
        from += length;
    }
    *to = '\0';
    return cell;
}

char *csv_trim(char *text)
{
    while (g_unichar_isspace(g_utf8_get_char(text)))
        text = g_utf8_next_char(text);
    char *end = text + strlen(text);
    while (end > text && g_unichar_isspace(g_utf8_get_char(g_utf8_prev_char(end))))
        end = g_utf8_prev_char(end);
    *end = '\0';
    return text;
}

static char *cell_clean(char *cell)
{
    if (is_guarded(cell))
        return cell_unguard(cell);
    return csv_trim(strchr(cell, GUARD) ? cell_unguard(cell) : cell);
}

char *csv_prepare(const char *text, char *separator)
{
    /* Where lines end with LF, a CR on its own is a cell's content. */
    bool only_returns = !strchr(text, '\n');
    char *copy = returns_drop(g_strdup(text));
    if (only_returns)
        g_strdelimit(copy, "\r", '\n');

    bool quoted = *copy == '"';
    const char *hint = copy + quoted;
    *separator = '\0';
    if (g_ascii_strncasecmp(hint, "sep=", 4) == 0 && hint[4] && strchr(",;\t|", hint[4]) &&
        g_str_has_prefix(hint + 5, quoted ? "\"\n" : "\n")) {
        *separator = hint[4];
        const char *rest = strchrnul(hint, '\n') + 1;
        memmove(copy, rest, strlen(rest) + 1);
    }
    return copy;
}

static void splitter_take_cell(void *text, size_t length, void *data)
{
    Splitter *splitter = data;
    if (splitter->stopped)
        return;
    if (splitter->cells->len == CSV_MAX_COLUMNS) {
        g_set_error(splitter->error, SQUALL_ERROR, ERROR_INVALID, "row %u: more than %d columns",
                    splitter->row, CSV_MAX_COLUMNS);
        splitter->stopped = true;
        return;
    }
    char *cell = g_string_chunk_insert_len(splitter->text, length ? text : "", (gssize)length);
    g_ptr_array_add(splitter->cells, cell_clean(cell));
}

static void splitter_end_row(int terminator G_GNUC_UNUSED, void *data)
{
    Splitter *splitter = data;
    CsvRow row = {splitter->row++, (char **)splitter->cells->pdata, splitter->cells->len};
    if (splitter->stopped)
        return;
    splitter->stopped = !splitter->visit(&row, splitter->data, splitter->error);
    g_ptr_array_set_size(splitter->cells, 0);
    g_string_chunk_clear(splitter->text);
}

static size_t splitter_parse(Splitter *splitter, const char *text, size_t length, bool strict)
{
    csv_set_opts(&splitter->parser, CSV_REPALL_NL | (strict ? CSV_STRICT | CSV_STRICT_FINI : 0));
    return csv_parse(&splitter->parser, text, length, splitter_take_cell, splitter_end_row,
                     splitter);
}

/* False at a bad quote. A lenient parser would let a quote that was left open swallow the rows up
 * to the next one. Only a quote inside an unquoted cell, as in `3.5" disk`, is let through. */
static bool splitter_feed(Splitter *splitter, const char *text)
{
    const size_t block = 16384;
    for (const char *end = text + strlen(text); text < end && !splitter->stopped;) {
        size_t length = MIN(block, (size_t)(end - text));
        size_t taken = splitter_parse(splitter, text, length, true);
        if (taken < length && splitter->parser.quoted)
            return false;
        text += taken;
        if (taken < length && splitter_parse(splitter, text++, 1, false) != 1)
            g_error("out of memory");
    }
    return csv_fini(&splitter->parser, splitter_take_cell, splitter_end_row, splitter) == 0;
}

static void splitter_clear(Splitter *splitter)
{
    csv_free(&splitter->parser);
    g_ptr_array_unref(splitter->cells);
    g_string_chunk_free(splitter->text);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Splitter, splitter_clear)

bool csv_visit_rows(const char *text, char separator, CsvVisit visit, void *data, GError **error)
{
    g_auto(Splitter) splitter = {
        .cells = g_ptr_array_new(),
        .text = g_string_chunk_new(512),
        .row = 1,
        .visit = visit,
        .data = data,
        .error = error,
    };
    csv_init(&splitter.parser, 0);
    csv_set_delim(&splitter.parser, separator);
    /* The buffer of a cell grows by this much at a time. */
    csv_set_blk_size(&splitter.parser, 1 << 20);
    if (splitter_feed(&splitter, text) || splitter.stopped)
        return !splitter.stopped;
    g_autofree char *column = csv_column_name(splitter.cells->len);
    return raise_error(error, ERROR_INVALID,
                       "row %u, column %s: a quote opens this cell and is not closed at its end; "
                       "close it, and double any quote inside",
                       splitter.row, column);
}

char *csv_column_name(size_t index)
{
    GString *name = g_string_new(NULL);
    for (size_t rest = index + 1; rest > 0; rest = (rest - 1) / 26)
        g_string_prepend_c(name, (char)('A' + (rest - 1) % 26));
    return g_string_free(name, FALSE);
}
