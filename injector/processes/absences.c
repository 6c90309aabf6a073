#include "injector/processes/absences.h"

void absences_begin(Absences *absences, Instant now)
{
    absences->kills++;
    absences->killed = absences->looked = now;
    absences->state = COMEBACK_AWAY;
}

void absences_observe(Absences *absences, ComebackState state, Instant now)
{
    absences->state = state;
    absences->looked = now;
    if (state != COMEBACK_BACK)
        return;
    Duration length = MAX(now - absences->killed, MILLISECOND);
    absences->returns++;
    absences->longest = MAX(absences->longest, length);
    if (absences->kills <= ABSENCES_LISTED)
        absences->listed[absences->kills - 1] = length;
}

static json_t *absence_to_json(Duration length)
{
    return length ? json_integer(length / MILLISECOND) : json_null();
}

static UnitText absence_format(Duration length)
{
    return duration_format(length / MILLISECOND * MILLISECOND);
}

static void absences_note_last(const Absences *absences, FaultCounters *counters)
{
    const char *kill = absences->kills > 1 ? "the last signal" : "the signal";
    UnitText watched = absence_format(absences->looked - absences->killed);
    if (absences->looked == absences->killed)
        counters_note(counters, "the watch ended too soon after %s to see the target back", kill);
    else if (absences->state == COMEBACK_SURVIVING)
        counters_note(counters, "a victim was still running %s after %s", watched.text, kill);
    else
        counters_note(counters, "the target had not come back %s after %s%s", watched.text, kill,
                      absences->state == COMEBACK_DEAF
                          ? ": it had new processes, but did not listen where it had before"
                          : "");
}

void absences_report(const Absences *absences, FaultCounters *counters)
{
    if (!absences->kills)
        return;
    json_t *each = json_array();
    for (unsigned i = 0; i < MIN(absences->kills, ABSENCES_LISTED); i++)
        json_array_append_new(each, absence_to_json(absences->listed[i]));
    bool back = absences->state == COMEBACK_BACK;
    json_object_set_new(counters->details, "back", json_boolean(back));
    json_object_set_new(counters->details, "back_after_ms", absence_to_json(absences->longest));
    json_object_set_new(counters->details, "each_back_after_ms", each);

    UnitText longest = absence_format(absences->longest);
    if (absences->returns && absences->kills == 1)
        counters_note(counters, "the target was back after %s", longest.text);
    else if (absences->returns)
        counters_note(counters, "the target was back after %u of %u kills, in %s at worst",
                      absences->returns, absences->kills, longest.text);
    if (!back)
        absences_note_last(absences, counters);
}
