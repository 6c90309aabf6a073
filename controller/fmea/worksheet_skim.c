/* A tree of nodes takes twice as long to build as the YAML takes to parse. So a plain, correct
 * worksheet is read straight from the parser's events. At anything else this gives up, and the
 * document reader does the work: it alone expands aliases and words errors. */
#include "common/document.h"
#include "controller/fmea/worksheet_fields.h"

#include <yaml.h>

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    yaml_event_t values[MODE_FIELDS]; /* of the mode being read */
    Worksheet *worksheet;
} Skimmer;

static void skimmer_forget_values(Skimmer *skimmer)
{
    for (ModeField field = 0; field < MODE_FIELDS; field++)
        yaml_event_delete(&skimmer->values[field]);
}

static void skimmer_clear(Skimmer *skimmer)
{
    skimmer_forget_values(skimmer);
    yaml_event_delete(&skimmer->event);
    yaml_parser_delete(&skimmer->parser);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Skimmer, skimmer_clear)

static char *skimmer_text(const Skimmer *skimmer)
{
    return (char *)skimmer->event.data.scalar.value;
}

/* The next event's type. YAML_NO_EVENT for an error, a tag, or a NUL in a value. */
static yaml_event_type_t skimmer_next(Skimmer *skimmer)
{
    yaml_event_t *event = &skimmer->event;
    yaml_event_delete(event);
    if (!yaml_parser_parse(&skimmer->parser, event) ||
        (event->type == YAML_SEQUENCE_START_EVENT && event->data.sequence_start.tag) ||
        (event->type == YAML_MAPPING_START_EVENT && event->data.mapping_start.tag) ||
        (event->type == YAML_SCALAR_EVENT &&
         (event->data.scalar.tag || strlen(skimmer_text(skimmer)) != event->data.scalar.length)))
        yaml_event_delete(event);
    return event->type;
}

static bool skim_mode(Skimmer *skimmer)
{
    unsigned line = skimmer->event.start_mark.line + 1;
    const char *texts[MODE_FIELDS] = {0};
    skimmer_forget_values(skimmer);
    while (skimmer_next(skimmer) == YAML_SCALAR_EVENT) {
        ModeField field = mode_field_of_key(skimmer_text(skimmer));
        if (field == MODE_FIELDS || skimmer->values[field].type != YAML_NO_EVENT ||
            skimmer_next(skimmer) != YAML_SCALAR_EVENT)
            return false;
        texts[field] = worksheet_scalar_text(skimmer_text(skimmer));
        skimmer->values[field] = skimmer->event;
        skimmer->event = (yaml_event_t){0};
    }
    ModeField culprit;
    return skimmer->event.type == YAML_MAPPING_END_EVENT &&
           worksheet_add_row(skimmer->worksheet, line, texts, &culprit, NULL);
}

static bool skim_modes(Skimmer *skimmer)
{
    while (skimmer_next(skimmer) == YAML_MAPPING_START_EVENT)
        if (!skim_mode(skimmer))
            return false;
    return skimmer->event.type == YAML_SEQUENCE_END_EVENT;
}

static bool skim_top_map(Skimmer *skimmer)
{
    bool has_title = false, has_modes = false;
    while (skimmer_next(skimmer) == YAML_SCALAR_EVENT) {
        bool is_title = !has_title && g_str_equal(skimmer_text(skimmer), "title");
        bool is_modes = !has_modes && g_str_equal(skimmer_text(skimmer), "modes");
        yaml_event_type_t value = skimmer_next(skimmer);
        if (is_title && value == YAML_SCALAR_EVENT)
            skimmer->worksheet->title = g_strdup(worksheet_scalar_text(skimmer_text(skimmer)));
        else if (!is_modes || value != YAML_SEQUENCE_START_EVENT || !skim_modes(skimmer))
            return false;
        has_title |= is_title;
        has_modes |= is_modes;
    }
    return has_modes && skimmer->event.type == YAML_MAPPING_END_EVENT;
}

bool worksheet_skim_yaml(Worksheet *worksheet, const Source *source)
{
    g_auto(Skimmer) skimmer = {.worksheet = worksheet};
    if (source->length > DOCUMENT_LARGE_SCALE * (size_t)DOCUMENT_MAX_BYTES ||
        strstr(source->text, "%TAG") || !yaml_parser_initialize(&skimmer.parser))
        return false;
    yaml_parser_set_input_string(&skimmer.parser, (const unsigned char *)source->text,
                                 source->length);
    skimmer_next(&skimmer); /* the start of the stream */
    if (skimmer_next(&skimmer) != YAML_DOCUMENT_START_EVENT)
        return false;
    yaml_event_type_t root = skimmer_next(&skimmer);
    bool good = root == YAML_MAPPING_START_EVENT
                    ? skim_top_map(&skimmer)
                    : root == YAML_SEQUENCE_START_EVENT && skim_modes(&skimmer);
    return good && skimmer_next(&skimmer) == YAML_DOCUMENT_END_EVENT &&
           skimmer_next(&skimmer) == YAML_STREAM_END_EVENT;
}
