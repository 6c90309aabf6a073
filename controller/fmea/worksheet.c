#include "common/document.h"
#include "common/text.h"
#include "controller/fmea/csv_text.h"
#include "controller/fmea/worksheet_fields.h"

/* In MiB. YAML has the lower limit of a large document. */
#define SIZE_SCALE 32

/* A component is copied to each row under its merged cell, so its size bounds the memory. */
#define COMPONENT_MAX_BYTES 500

#define MODE_PARAM(key, kind, what, need)                                                          \
    {                                                                                              \
        .name = #key, .type = &(kind), .offset = offsetof(FailureMode, key), .help = (what),       \
        .flags = (need)                                                                            \
    }

const Param failure_mode_params[] = {
    MODE_PARAM(component, param_text, "the part that fails", PARAM_REQUIRED),
    MODE_PARAM(failure_mode, param_text, "how it fails", PARAM_REQUIRED),
    MODE_PARAM(cause, param_text, "why it fails", 0),
    MODE_PARAM(effect, param_text, "what users see", 0),
    MODE_PARAM(mitigation, param_text, "what protects them", 0),
    MODE_PARAM(severity, param_integer, "1 (harmless) to 10 (the worst)", PARAM_REQUIRED),
    MODE_PARAM(occurrence, param_integer, "1 (hardly ever) to 10 (all the time)", PARAM_REQUIRED),
    MODE_PARAM(detection, param_integer, "1 (seen at once) to 10 (never seen)", PARAM_REQUIRED),
    MODE_PARAM(experiment, param_text, "the file that tests it", 0),
    MODE_PARAM(dependency, param_text, "what the component calls, if that is what fails", 0),
    {0},
};
G_STATIC_ASSERT(G_N_ELEMENTS(failure_mode_params) == MODE_FIELDS + 1);

static void failure_mode_clear(void *mode)
{
    for (const Param *param = failure_mode_params; param->type; param++)
        if (param->type->clear)
            param->type->clear(param, G_STRUCT_MEMBER_P(mode, param->offset));
}

Worksheet *worksheet_new(const char *title)
{
    Worksheet *worksheet = g_new0(Worksheet, 1);
    worksheet->title = g_strdup(title);
    worksheet->modes = g_array_new(FALSE, TRUE, sizeof(FailureMode));
    g_array_set_clear_func(worksheet->modes, failure_mode_clear);
    return worksheet;
}

void worksheet_free(Worksheet *worksheet)
{
    if (!worksheet)
        return;
    g_free(worksheet->path);
    g_free(worksheet->title);
    g_array_unref(worksheet->modes);
    g_free(worksheet);
}

/* Takes "7.0" and "7,00", but no three zeros: "1,000" may be a thousand. */
static bool score_parse(const Param *param, const char *text, int64_t *score, GError **error)
{
    char *end;
    int64_t number = g_ascii_strtoll(text, &end, 10);
    size_t zeros = *end == '.' || *end == ',' ? strspn(end + 1, "0") : 0;
    if (number >= 1 && number <= 10 && zeros != 3 && !end[zeros ? zeros + 1 : 0]) {
        *score = number;
        return true;
    }
    g_autofree char *shown = text_abridge(text, 40);
    return raise_error(error, ERROR_INVALID, "%s is '%s'; give a whole number from 1 to 10",
                       param->name, shown);
}

static bool field_parse(ModeField field, const char *text, FailureMode *mode, GError **error)
{
    const Param *param = &failure_mode_params[field];
    void *value = G_STRUCT_MEMBER_P(mode, param->offset);
    if (!text || !*text)
        return !(param->flags & PARAM_REQUIRED) ||
               raise_error(error, ERROR_INVALID, "%s is missing: %s", param->name, param->help);
    if (param->type == &param_integer)
        return score_parse(param, text, value, error);
    if (field == MODE_COMPONENT && strlen(text) > COMPONENT_MAX_BYTES)
        return raise_error(error, ERROR_INVALID, "component is longer than %d bytes",
                           COMPONENT_MAX_BYTES);
    *(char **)value = g_strdup(text);
    return true;
}

bool worksheet_add_row(Worksheet *worksheet, unsigned row, const char *const *texts,
                       ModeField *culprit, GError **error)
{
    *culprit = MODE_COMPONENT;
    if (worksheet->modes->len == WORKSHEET_MAX_ROWS)
        return raise_error(error, ERROR_INVALID, "more than %d failure modes", WORKSHEET_MAX_ROWS);
    FailureMode mode = {.row = row};
    for (; *culprit < MODE_FIELDS; ++*culprit)
        if (!field_parse(*culprit, texts[*culprit], &mode, error)) {
            failure_mode_clear(&mode);
            return false;
        }
    g_array_append_val(worksheet->modes, mode);
    return true;
}

/* .xlsx and .ods are ZIP archives, and .xls is a compound file. */
static bool check_not_workbook(const char *path, const char *text, size_t length, GError **error)
{
    if (length < 4 || (memcmp(text, "PK\3\4", 4) != 0 && memcmp(text, "\xd0\xcf\x11\xe0", 4) != 0))
        return true;
    return node_fail(error, NULL, "%s is a workbook (.xlsx, .xls or .ods); save the sheet as CSV",
                     path);
}

static bool name_matches(const char *path, const char *pattern)
{
    g_autofree char *name = g_utf8_make_valid(path, -1);
    return g_regex_match_simple(pattern, name, G_REGEX_CASELESS, 0);
}

/* By its name or, as for a pipe, by its first line that is no comment. */
static bool is_yaml(const char *path, const char *text)
{
    if (name_matches(path, "\\.(ya?ml|json)$"))
        return true;
    return !name_matches(path, "\\.[ct]sv$") &&
           g_regex_match_simple("\\A(?:\\s|#.*)*+(---|title:|modes:|-\\s|[\\[{])", text, 0, 0);
}

/* What Excel calls plain "CSV", as UTF-8. NULL for UTF-16, and for text that starts out as UTF-8.
 */
static char *code_page_convert(const char *text, size_t length)
{
    const char *bad;
    if (g_utf8_validate_len(text, length, &bad) || memchr(text, '\0', length) ||
        g_utf8_strlen(text, bad - text) != bad - text)
        return NULL;
    return g_convert(text, (gssize)length, "UTF-8", "WINDOWS-1252", NULL, NULL, NULL);
}

Worksheet *worksheet_parse(const char *path, const char *text, size_t length, GError **error)
{
    if (!check_not_workbook(path, text, length, error))
        return NULL;
    g_autofree char *converted = code_page_convert(text, length);
    bool code_page = converted && !is_yaml(path, converted);
    g_autoptr(Source) source =
        document_decode(path, code_page ? converted : text, code_page ? strlen(converted) : length,
                        SIZE_SCALE, error);
    if (!source)
        return NULL;
    g_autoptr(Worksheet) worksheet = worksheet_new(NULL);
    worksheet->path = g_strdup(path);
    worksheet->code_page = code_page;
    bool good = is_yaml(path, source->text) ? worksheet_read_yaml(worksheet, source, error)
                                            : worksheet_read_csv(worksheet, source, error);
    return good ? g_steal_pointer(&worksheet) : NULL;
}

Worksheet *worksheet_load(const char *path, GError **error)
{
    size_t length;
    g_autofree char *text = document_read(path, SIZE_SCALE, &length, error);
    return text ? worksheet_parse(path, text, length, error) : NULL;
}

static void mode_add_line(GString *csv, const FailureMode *mode)
{
    const char *cells[MODE_FIELDS];
    char scores[MODE_FIELDS][24];
    for (ModeField field = 0; field < MODE_FIELDS; field++) {
        const Param *param = &failure_mode_params[field];
        const void *value = (const char *)mode + param->offset;
        if (param->type == &param_integer)
            g_snprintf(scores[field], sizeof scores[field], "%d", (int)*(const int64_t *)value);
        cells[field] = param->type == &param_integer ? scores[field] : *(char *const *)value;
    }
    csv_add_line(csv, cells, MODE_FIELDS);
}

GString *worksheet_to_csv(const Worksheet *worksheet)
{
    static const char *const headings[MODE_FIELDS] = {
        "Component", "Failure mode", "Cause",     "Effect",     "Mitigation",
        "Severity",  "Occurrence",   "Detection", "Experiment", "Dependency",
    };
    GString *csv = g_string_new(NULL);
    if (worksheet->title)
        csv_add_line(csv, (const char *[MODE_FIELDS]){worksheet->title}, MODE_FIELDS);
    csv_add_line(csv, headings, MODE_FIELDS);
    ARRAY_FOREACH (FailureMode, mode, worksheet->modes)
        mode_add_line(csv, mode);
    return csv;
}
