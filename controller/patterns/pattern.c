#include "controller/patterns/pattern.h"

#include <math.h>

#include "common/suggest.h"

const PatternKind *const pattern_kinds[] = {
    &breaker_kind,  &retry_kind,      &timeout_kind,    &fallback_kind,
    &bulkhead_kind, &rate_limit_kind, &idempotent_kind, NULL};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pattern, pattern_free)

/* The name comes first in a ProbeChoice, so it is read as any text is. */
static bool choice_parse(const Param *param, const Node *node, void *value, GError **error)
{
    return param_text.parse(param, node, value, error);
}

static char *choice_format(const Param *param, const void *value)
{
    return param_text.format(param, value);
}

static void choice_clear(const Param *param, void *value)
{
    param_text.clear(param, value);
}

const ParamType param_probe = {"PROBE", sizeof(ProbeChoice), choice_parse, choice_format,
                               choice_clear};

bool probe_choose(ProbeChoice *choice, ProbeWant want, const Node *map, const char *key,
                  GHashTable *probes, GError **error)
{
    static const char *const wanted[] = {[WANT_CALLS] = "a 'calls' probe with a 'peer'",
                                         [WANT_LOAD] = "a probe that sends requests",
                                         [WANT_HTTP] = "an 'http' probe",
                                         [WANT_VALUE] = "a probe that gives a value"};
    if (!choice->name)
        return true;
    choice->probe = probe_find(probes, choice->name, error);
    if (!choice->probe)
        return node_locate(error, node_get(map, key));
    const ProbeSpec *spec = choice->probe->spec;
    const bool suits[] = {
        [WANT_CALLS] = probe_is_passive(spec) && !probe_watches_served(spec),
        [WANT_LOAD] = !probe_is_passive(spec) && (spec->measures & MEASURES_REQUESTS),
        [WANT_HTTP] = g_str_equal(spec->kind->name, "http"),
        [WANT_VALUE] = spec->measures & MEASURES_VALUE,
    };
    return suits[want] || node_fail(error, node_get(map, key), "'%s' needs %s, and '%s' is not one",
                                    key, wanted[want], choice->name);
}

static const PatternKind *kind_find(const Node *node, GError **error)
{
    if (node->children->len != 1) {
        node_set_error(error, node,
                       "a pattern check is a map with one key, as in {breaker: {calls: "
                       "duty}}; its own keys are indented further");
        return NULL;
    }
    const Node *key = ((const Node *)node->children->pdata[0])->key;
    const char *names[G_N_ELEMENTS(pattern_kinds)] = {0};
    for (size_t index = 0; pattern_kinds[index]; index++) {
        names[index] = pattern_kinds[index]->name;
        if (g_str_equal(key->text, names[index]))
            return pattern_kinds[index];
    }
    g_autofree char *hint = suggest_name(key->text, names);
    node_set_error(error, key, "unknown pattern check '%s'%s", key->text, hint);
    return NULL;
}

Pattern *pattern_load(const Node *node, GHashTable *probes, GError **error)
{
    const PatternKind *kind = kind_find(node, error);
    if (!kind)
        return NULL;
    const Node *map = node->children->pdata[0];
    g_autoptr(Pattern) pattern = g_new(Pattern, 1);
    *pattern = (Pattern){kind, g_malloc0(kind->settings_size)};
    if (!params_load(map, kind->params, pattern->settings, error) ||
        !kind->validate(pattern->settings, map, probes, error))
        return NULL;
    return g_steal_pointer(&pattern);
}

void pattern_free(Pattern *pattern)
{
    params_clear(pattern->kind->params, pattern->settings);
    g_free(pattern->settings);
    g_free(pattern);
}

bool pattern_uses(const Pattern *pattern, const NamedProbe *probe)
{
    for (const Param *param = pattern->kind->params; param->name; param++) {
        const void *field = (const char *)pattern->settings + param->offset;
        if (param->type == &param_probe && ((const ProbeChoice *)field)->probe == probe)
            return true;
    }
    return false;
}

CheckResult pattern_give_up(const Pattern *pattern, const char *why)
{
    g_autofree char *keys = params_summarize(pattern->kind->params, pattern->settings);
    return (CheckResult){.check = g_strdup_printf("%s: %s", pattern->kind->name, keys),
                         .pattern = pattern->kind->name,
                         .outcome = CHECK_UNKNOWN,
                         .value = NAN,
                         .note = g_strdup(why)};
}

bool pattern_judge(const Pattern *pattern, const Scene *scene, CheckResult *check)
{
    if (scene->from >= scene->end) {
        *check = pattern_give_up(pattern, "the step left no time to judge");
        return true;
    }
    g_autoptr(GString) note = g_string_new(NULL);
    g_autoptr(json_t) figures = json_object();
    Finding finding = {CHECK_HELD, UNIT_NUMBER, NAN, note, figures};
    if (!pattern->kind->judge(pattern->settings, scene, &finding))
        return false;
    *check = pattern_give_up(pattern, note->str);
    check->outcome = finding.outcome;
    check->unit = finding.unit;
    check->value = finding.value;
    check->figures = g_steal_pointer(&figures);
    return true;
}
