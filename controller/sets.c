#include "controller/sets.h"

#include "common/protocol.h"
#include "common/text.h"

/* Shorter values are times and thresholds, and would be found in words that have other sources. */
#define SHORTEST_HIDDEN 12
#define SHORTEST_SECRET 4
#define SECRET_NAME "auth|cookie|credential|key|pass|pwd|secret|token|(?<![a-z])(pin|pw)(?![a-z])"

/* A value that happens to be a verdict or a probe's name must not be touched where it is one. */
static const char *const prose_keys[] = {"name",  "step",     "description", "reason", "summary",
                                         "means", "check",    "notes",       "note",   "text",
                                         "left",  "warnings", "waiting",     NULL};

typedef struct {
    char *spelling, *stand_in;
} Mask;

static void mask_clear(void *data)
{
    Mask *mask = data;
    g_free(mask->spelling);
    g_free(mask->stand_in);
}

/* As it was given, as a message spells it out, and as it stands inside a command's quoted word. */
static void masks_add(GArray *masks, const char *name, const char *value)
{
    g_autofree char *printable = text_printable(value, -1), *quoted = g_shell_quote(value);
    quoted[strlen(quoted) - 1] = '\0';
    const char *const spellings[] = {value, printable, quoted + 1};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        if (i == 0 || !g_str_equal(spellings[i], value))
            g_array_append_vals(masks,
                                &(Mask){g_strdup(spellings[i]), g_strdup_printf("${%s}", name)}, 1);
}

static int mask_compare(const void *one, const void *other)
{
    return (int)strlen(((const Mask *)other)->spelling) -
           (int)strlen(((const Mask *)one)->spelling);
}

/* The longest first, as one value may be part of another. */
static GArray *masks_new(const json_t *sets)
{
    GArray *masks = g_array_new(false, false, sizeof(Mask));
    g_array_set_clear_func(masks, mask_clear);
    for (size_t i = 0; i < json_array_size(sets); i++) {
        g_auto(GStrv) pair = g_strsplit(json_string_value(json_array_get(sets, i)) ?: "", "=", 2);
        if (g_strv_length(pair) < 2)
            continue;
        bool secret = g_regex_match_simple(SECRET_NAME, pair[0], G_REGEX_CASELESS, 0);
        if (strlen(pair[1]) >= (secret ? SHORTEST_SECRET : SHORTEST_HIDDEN))
            masks_add(masks, pair[0], pair[1]);
    }
    g_array_sort(masks, mask_compare);
    return masks;
}

static char *masks_apply(const GArray *masks, const char *text)
{
    GString *hidden = g_string_new(text);
    ARRAY_FOREACH (const Mask, mask, masks)
        g_string_replace(hidden, mask->spelling, mask->stand_in, 0);
    return g_string_free(hidden, false);
}

char *sets_hide(const json_t *sets, const char *text)
{
    g_autoptr(GArray) masks = masks_new(sets);
    return masks_apply(masks, text);
}

static void masks_apply_within(const GArray *masks, json_t *json, bool prose)
{
    if (prose && json_is_string(json)) {
        g_autofree char *hidden = masks_apply(masks, json_string_value(json));
        json_string_set(json, hidden);
    }
    for (size_t i = 0; i < json_array_size(json); i++)
        masks_apply_within(masks, json_array_get(json, i), prose);
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (json, key, member)
        masks_apply_within(masks, member, g_strv_contains(prose_keys, key));
}

void sets_hide_in_run(const json_t *sets, json_t *run)
{
    g_autoptr(GArray) masks = masks_new(sets);
    if (masks->len == 0)
        return;
    g_autoptr(json_t) name = json_copy(json_object_get(run, "name"));
    masks_apply_within(masks, run, false);
    json_object_set(run, "name", name);
}
