#include "controller/discover/drafts.h"

#include "controller/discover/draft.h"
#include "controller/fmea/worksheet.h"

/* Calls a second, from which a dependency is taken to be on the path of requests. */
#define BUSY 1

static void worksheet_add_guess(Worksheet *worksheet, const Vantage *vantage,
                                const Dependency *dependency, const Mishap *mishap,
                                const char *file)
{
    bool blind = file && vantage->sight >= SIGHT_ANSWERS;
    FailureMode mode = {
        .component = g_strdup(vantage->service),
        .failure_mode = g_strdup_printf("%s %s", dependency->peer, mishap->phrase),
        .cause = g_strdup(mishap->cause),
        .effect = g_strdup_printf("%s (a guess, as are the scores%s)", mishap->effect,
                                  blind ? "; the experiment may not see what clients get" : ""),
        .mitigation = g_strdup_printf("To confirm: %s", mishap->mitigation),
        .severity = (dependency->rate >= BUSY ? 7 : 4) + mishap->hangs,
        .occurrence = mishap->occurrence + (dependency->failures > 0 ? 2 : 0),
        .detection = mishap->detection,
        .experiment = g_strdup(file),
        .dependency = g_strdup(dependency->peer),
    };
    g_array_append_val(worksheet->modes, mode);
}

static void drafts_add(json_t *drafts, Worksheet *worksheet, const Vantage *vantage,
                       const Dependency *dependency)
{
    for (const Mishap *mishap = mishaps; mishap->name; mishap++) {
        if (!dependency->reachable) {
            worksheet_add_guess(worksheet, vantage, dependency, mishap, NULL);
            continue;
        }
        g_autofree char *file = g_strdup_printf("%s-%s.yaml", dependency->stem, mishap->name);
        if (!mishap->means[dependency->talk].kind || json_object_get(drafts, file))
            continue;
        g_autofree char *text = draft_experiment(vantage, dependency, mishap);
        json_object_set_new(drafts, file, json_string(text));
        worksheet_add_guess(worksheet, vantage, dependency, mishap, file);
    }
}

json_t *drafts_make(const json_t *findings, const Vantage *vantage)
{
    json_t *drafts = json_object();
    g_autofree char *title = g_strdup_printf("Failure modes of %s", vantage->service);
    g_autoptr(Worksheet) worksheet = worksheet_new(title);
    size_t index = 0;
    const json_t *found = NULL;
    json_array_foreach (json_object_get(findings, "dependencies"), index, found) {
        g_auto(Dependency) dependency = dependency_read(found);
        drafts_add(drafts, worksheet, vantage, &dependency);
    }
    if (worksheet->modes->len > 0) {
        g_autoptr(GString) csv = worksheet_to_csv(worksheet);
        json_object_set_new(drafts, DRAFTS_WORKSHEET, json_string(csv->str));
    }
    return drafts;
}
