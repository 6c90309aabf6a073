#include "common/suggest.h"
#include "controller/fmea/worksheet_fields.h"

#define HEADING_MAX_BYTES 200

/* As heading_simplify leaves them, each between spaces. */
static const char *const spellings[MODE_FIELDS] = {
    [MODE_COMPONENT] = " component item itemfunction componentfunction componentname processstep ",
    [MODE_FAILURE] = " failuremode failure mode ",
    [MODE_CAUSE] = " cause rootcause failurecause causemechanism causesmechanism ",
    [MODE_EFFECT] = " effect failureeffect ",
    [MODE_MITIGATION] = " mitigation control processcontrol designcontrol ",
    [MODE_SEVERITY] = " severity sev s ",
    [MODE_OCCURRENCE] = " occurrence occurence occurance occurrance occur occ o likelihood ",
    [MODE_DETECTION] = " detection detectability detect det d ",
    [MODE_EXPERIMENT] = " experiment experimentfile chaosexperiment ",
    [MODE_DEPENDENCY] = " dependency dependencie ",
};

/* The letters outside brackets, in lower case. `#` stays, as "Item #" is not the item. */
static GString *heading_letters(const char *heading)
{
    GString *letters = g_string_new(NULL);
    bool bracketed = false;
    for (const char *at = heading; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (strchr("()[]", *at))
            bracketed = *at == '(' || *at == '[';
        else if (!bracketed && (g_unichar_isalpha(character) || character == '#'))
            g_string_append_unichar(letters, g_unichar_tolower(character));
    }
    return letters;
}

/* "Potential Effect(s) of Failure" becomes " effect ". */
static char *heading_simplify(const char *heading)
{
    static const char *const before[] = {"potential", "possible", "current", "existing"};
    static const char *const after[] = {"s", "offailure", "score", "rating", "ranking", "s"};
    g_autoptr(GString) letters = heading_letters(heading);
    for (size_t i = 0; i < G_N_ELEMENTS(before); i++)
        if (g_str_has_prefix(letters->str, before[i]))
            g_string_erase(letters, 0, (gssize)strlen(before[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(after); i++)
        if (letters->len > strlen(after[i]) + 1 && g_str_has_suffix(letters->str, after[i]))
            g_string_truncate(letters, letters->len - strlen(after[i]));
    return g_strconcat(" ", letters->str, " ", NULL);
}

ModeField mode_field_of_heading(const char *heading)
{
    if (!*heading || strlen(heading) > HEADING_MAX_BYTES)
        return MODE_FIELDS;
    g_autofree char *simple = heading_simplify(heading);
    ModeField field = 0;
    while (field < MODE_FIELDS && !strstr(spellings[field], simple))
        field++;
    return field;
}

bool heading_resembles_experiment(const char *heading)
{
    g_autofree char *simple = heading_simplify(heading);
    return suggest_is_typo(simple, " experiment ") || suggest_is_typo(simple, " experimentfile ");
}
