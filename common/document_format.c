/* document_format. */
#include <yaml.h>

#include "common/document.h"

#define LINE_WIDTH 92

/* libyaml would also fold a line that starts with a space, which then reads back differently. */
static int yaml_add_text(yaml_document_t *document, const char *text)
{
    bool prose =
        strlen(text) > LINE_WIDTH && strchr(text, ' ') && *text != ' ' && !strstr(text, "\n ");
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
                                    prose ? YAML_FOLDED_SCALAR_STYLE : YAML_ANY_SCALAR_STYLE);
}

static int yaml_add(yaml_document_t *document, json_t *value)
{
    if (json_is_array(value)) {
        int list = yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        for (size_t i = 0; i < json_array_size(value); i++)
            yaml_document_append_sequence_item(document, list,
                                               yaml_add(document, json_array_get(value, i)));
        return list;
    }
    if (!json_is_object(value))
        return yaml_add_text(document, json_is_string(value) ? json_string_value(value) : "");
    int map = yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE);
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach (value, name, member) {
        int key = yaml_add_text(document, name);
        yaml_document_append_mapping_pair(document, map, key, yaml_add(document, member));
    }
    return map;
}

static int text_on_output(void *text, unsigned char *bytes, size_t length)
{
    g_string_append_len(text, (const char *)bytes, (gssize)length);
    return 1;
}

char *document_format(json_t *value)
{
    yaml_document_t document;
    yaml_document_initialize(&document, NULL, NULL, NULL, true, true);
    yaml_add(&document, value);
    GString *text = g_string_new(NULL);
    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, text_on_output, text);
    yaml_emitter_set_width(&emitter, LINE_WIDTH);
    /* With valid text and an output that cannot fail, only memory can run out. */
    if (!yaml_emitter_dump(&emitter, &document) || !yaml_emitter_flush(&emitter))
        g_error("cannot write YAML: %s", emitter.problem);
    yaml_emitter_delete(&emitter);
    return g_string_free(text, false);
}
