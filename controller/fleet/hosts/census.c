#include "controller/fleet/hosts/census.h"

#include "common/text.h"

#define REASON_CHARACTERS 300

Census *census_new(const Roster *roster)
{
    Census *census = g_new0(Census, 1);
    census->roster = roster;
    census->span = roster_span(roster);
    census->statuses = g_new0(json_t *, census->span);
    census->absences = g_new0(char *, census->span);
    return census;
}

void census_free(Census *census)
{
    if (!census)
        return;
    for (unsigned i = 0; i < census->span; i++) {
        json_decref(census->statuses[i]);
        g_free(census->absences[i]);
    }
    g_free(census->statuses);
    g_free(census->absences);
    g_free(census);
}

void census_note(Census *census, const Host *host, const json_t *status, const char *absence)
{
    g_autoptr(json_t) old_status = census->statuses[host->index];
    g_autofree char *old_absence = census->absences[host->index];
    census->statuses[host->index] = json_incref((json_t *)status);
    census->absences[host->index] = g_strdup(absence);
}

static const json_t *first_left(const json_t *status)
{
    return json_array_get(json_object_get(status, "left"), 0);
}

char *census_objection(const Census *census, const Host *host)
{
    const json_t *status = census->statuses[host->index];
    if (!status) {
        g_autofree char *why =
            text_abridge(census->absences[host->index] ?: "it was not asked", REASON_CHARACTERS);
        return g_strdup_printf("does not answer: %s", why);
    }
    if (json_is_true(json_object_get(status, "halted")))
        return g_strdup("is halted");
    if (!first_left(status))
        return NULL;
    g_autofree char *what =
        text_abridge(json_string_value(first_left(status)) ?: "", REASON_CHARACTERS);
    return g_strdup_printf("has something left of an earlier run, for 'squall recover': %s", what);
}

bool census_finds_down(const Census *census, const Host *host)
{
    const json_t *status = census->statuses[host->index];
    return !status || first_left(status);
}
