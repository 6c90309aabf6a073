#include "common/text.h"
#include "controller/fmea/csv_text.h"
#include "controller/fmea/worksheet_fields.h"

/* The header is looked for in this many rows. */
#define HEADER_MAX_ROW 100

/* Where a row, taken as the header, puts each field. Columns count from 1, and 0 is none. */
typedef struct {
    unsigned row;
    char separator;
    size_t width;
    size_t columns[MODE_FIELDS];
    size_t doubles[MODE_FIELDS]; /* a second column for the same field */
    unsigned found, missing;     /* fields; required fields */
} Header;

typedef struct {
    char separator;
    Header best;
} Search;

typedef struct {
    Worksheet *worksheet;
    Header header;
} Reading;

static bool header_lacks(const Header *header, ModeField field)
{
    return failure_mode_params[field].flags & PARAM_REQUIRED && !header->columns[field];
}

static Header header_of_row(const CsvRow *row, char separator)
{
    Header header = {.row = row->number, .separator = separator, .width = row->count};
    for (size_t i = 0; i < row->count; i++) {
        ModeField field = mode_field_of_heading(row->cells[i]);
        if (field < MODE_FIELDS)
            (header.columns[field] ? header.doubles : header.columns)[field] = i + 1;
    }
    for (ModeField field = 0; field < MODE_FIELDS; field++) {
        header.found += header.columns[field] > 0;
        header.missing += header_lacks(&header, field);
    }
    return header;
}

static bool search_visit(const CsvRow *row, void *data, GError **error G_GNUC_UNUSED)
{
    Search *search = data;
    Header header = header_of_row(row, search->separator);
    if (header.missing == 0 || header.found > search->best.found)
        search->best = header;
    return header.missing > 0 && row->number < HEADER_MAX_ROW;
}

static bool header_check_complete(const Header *header, GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (ModeField field = 0; field < MODE_FIELDS; field++)
        if (header_lacks(header, field))
            text_join(names, ", ", failure_mode_params[field].name);
    return names->len == 0 ||
           raise_error(error, ERROR_INVALID, "row %u: the header has no column for %s", header->row,
                       names->str);
}

/* The separator is the one that makes a header of some row. */
static bool header_find(const char *text, const char *separators, Header *header, GError **error)
{
    Search search = {0};
    g_autoptr(GError) first = NULL;
    for (; *separators && (search.best.missing > 0 || search.best.found == 0); separators++) {
        search.separator = *separators;
        csv_visit_rows(text, *separators, search_visit, &search, first ? NULL : &first);
    }
    *header = search.best;
    if (header->found >= 2)
        return header_check_complete(header, error);
    return raise_error(error, ERROR_INVALID,
                       "no header in the first %d rows; it needs component, failure mode, "
                       "severity, occurrence and detection, between commas, semicolons or tabs%s%s",
                       HEADER_MAX_ROW, first ? "\nwhile looking for it: " : "",
                       first ? first->message : "");
}

static bool header_check_doubles(const Header *header, const CsvRow *row, GError **error)
{
    for (ModeField field = 0; field < MODE_FIELDS; field++) {
        if (!header->doubles[field])
            continue;
        size_t one = header->columns[field] - 1, other = header->doubles[field] - 1;
        g_autofree char *left = csv_column_name(one), *right = csv_column_name(other);
        return node_fail(error, NULL,
                         "row %u: columns %s ('%s') and %s ('%s') both give the %s; remove one, or "
                         "start its heading with 'Other'",
                         row->number, left, row->cells[one], right, row->cells[other],
                         failure_mode_params[field].name);
    }
    return true;
}

/* Were it taken for an extra column, every row would seem never to have been tested. */
static bool header_check_spelling(const Header *header, const CsvRow *row, GError **error)
{
    for (size_t i = 0; i < row->count && !header->columns[MODE_EXPERIMENT]; i++) {
        if (!heading_resembles_experiment(row->cells[i]))
            continue;
        g_autofree char *column = csv_column_name(i), *shown = text_abridge(row->cells[i], 40);
        return node_fail(error, NULL,
                         "row %u, column %s: unknown heading '%s'; did you mean 'Experiment'? If "
                         "not, start it with 'Other'",
                         row->number, column, shown);
    }
    return true;
}

/* All that a row says, as a title that was typed with commas is several cells. NULL if nothing. */
static char *row_text(const CsvRow *row)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < row->count; i++)
        if (*row->cells[i])
            text_join(text, ", ", row->cells[i]);
    return g_string_free(text, text->len == 0);
}

/* False if no field has any text. Other columns do not count: a template fills in its RPN. */
static bool row_pick(const CsvRow *row, const Header *header, const char **texts)
{
    bool any = false;
    for (ModeField field = 0; field < MODE_FIELDS; field++) {
        size_t column = header->columns[field];
        texts[field] = column > 0 && column <= row->count ? row->cells[column - 1] : "";
        any |= *texts[field] != '\0';
    }
    return any;
}

static bool row_check_width(const CsvRow *row, const Header *header, GError **error)
{
    for (size_t i = header->width; i < row->count; i++)
        if (*row->cells[i])
            return raise_error(error, ERROR_INVALID,
                               "row %u: %zu cells under a header of %zu; put quotes around a cell "
                               "that holds the separator",
                               row->number, row->count, header->width);
    return true;
}

static bool reading_add(Reading *reading, const CsvRow *row, const char **texts, GError **error)
{
    const GArray *modes = reading->worksheet->modes;
    if (!*texts[MODE_COMPONENT] && modes->len > 0)
        texts[MODE_COMPONENT] = g_array_index(modes, FailureMode, modes->len - 1).component;
    ModeField culprit;
    if (worksheet_add_row(reading->worksheet, row->number, texts, &culprit, error))
        return true;
    g_autofree char *column = csv_column_name(reading->header.columns[culprit] - 1);
    g_prefix_error(error, "row %u, column %s: ", row->number, column);
    return false;
}

static bool reading_visit(const CsvRow *row, void *data, GError **error)
{
    Reading *reading = data;
    Worksheet *worksheet = reading->worksheet;
    if (row->number < reading->header.row) {
        if (!worksheet->title)
            worksheet->title = row_text(row);
        return true;
    }
    const char *texts[MODE_FIELDS];
    if (!row_pick(row, &reading->header, texts))
        return true;
    /* Sheets that were joined repeat their title and header, perhaps in another order. */
    if (!g_ascii_isdigit(*texts[MODE_SEVERITY])) {
        Header header = header_of_row(row, reading->header.separator);
        if (header.missing == 0) {
            reading->header = header;
            return header_check_doubles(&header, row, error) &&
                   header_check_spelling(&header, row, error);
        }
        g_autofree char *text = row_text(row);
        if (g_strcmp0(text, worksheet->title) == 0)
            return true;
    }
    return row_check_width(row, &reading->header, error) && reading_add(reading, row, texts, error);
}

bool worksheet_read_csv(Worksheet *worksheet, const Source *source, GError **error)
{
    char named[2] = "";
    g_autofree char *text = csv_prepare(source->text, named);
    Reading reading = {.worksheet = worksheet};
    if (header_find(text, *named ? named : ",;\t", &reading.header, error) &&
        csv_visit_rows(text, reading.header.separator, reading_visit, &reading, error))
        return true;
    g_prefix_error(error, "%s: ", source->name);
    return false;
}
