#include "controller/measure/contrast.h"

#include <math.h>

/* The limit is not known as samples come, so a window cannot take the lag out by itself. */
typedef struct {
    Window *seen, *without_lag;
} Party;

struct Contrast {
    const Condition *condition;
    uint8_t *sides;
    unsigned hosts[SIDE_NEITHER + 1];
    Party parties[SIDE_NEITHER];
};

Contrast *contrast_new(const Condition *condition, const GByteArray *sides, bool slides)
{
    Contrast *contrast = g_new(Contrast, 1);
    *contrast = (Contrast){condition, .sides = g_memdup2(sides->data, sides->len)};
    for (unsigned host = 0; host < sides->len; host++)
        contrast->hosts[sides->data[host]]++;
    for (int side = 0; side < SIDE_NEITHER; side++)
        contrast->parties[side] =
            (Party){window_new(condition, NAN, slides), window_new(condition, NAN, slides)};
    return contrast;
}

void contrast_free(Contrast *contrast)
{
    for (int side = 0; side < SIDE_NEITHER; side++) {
        window_free(contrast->parties[side].seen);
        window_free(contrast->parties[side].without_lag);
    }
    g_free(contrast->sides);
    g_free(contrast);
}

bool contrast_mark(Contrast *contrast, unsigned host, bool struck)
{
    Side old = contrast->sides[host], new = struck ? SIDE_STRUCK : SIDE_NEITHER;
    if (old == SIDE_CONTROL || old == new)
        return false;
    contrast->hosts[old]--;
    contrast->hosts[new]++;
    contrast->sides[host] = new;
    return true;
}

bool contrast_has_struck(const Contrast *contrast)
{
    return contrast->hosts[SIDE_STRUCK] > 0;
}

void contrast_add(Contrast *contrast, const Observation *observation, Instant at)
{
    Side side = contrast->sides[observation->host];
    if (side == SIDE_NEITHER || !contrast_has_struck(contrast))
        return;
    Observation prompt = *observation;
    prompt.latency -= prompt.lag;
    window_add(contrast->parties[side].seen, observation, at);
    window_add(contrast->parties[side].without_lag, &prompt, at);
}

void contrast_slide(Contrast *contrast, Instant from)
{
    for (int side = 0; side < SIDE_NEITHER; side++) {
        window_slide(contrast->parties[side].seen, from);
        window_slide(contrast->parties[side].without_lag, from);
    }
}

/* The control's figure. One that adds up over hosts is scaled to as many as are struck. */
static double contrast_scale(const Contrast *contrast, double figure)
{
    if (!metric_is_volume(contrast->condition->metric))
        return figure;
    return figure * contrast->hosts[SIDE_STRUCK] / contrast->hosts[SIDE_CONTROL];
}

static bool contrast_holds_without_lag(const Contrast *contrast, Duration span)
{
    double control = window_read(contrast->parties[SIDE_CONTROL].without_lag, span).value;
    return condition_accepts(contrast->condition,
                             window_read(contrast->parties[SIDE_STRUCK].without_lag, span).value,
                             contrast_scale(contrast, control) * contrast->condition->value);
}

static Doubt party_doubt(const Condition *condition, const Reading *reading, uint64_t needed)
{
    if (reading->doubt == DOUBT_GAP)
        return DOUBT_GAP;
    if (isnan(reading->value) || (reading->samples < needed && !condition_counts_calls(condition)))
        return DOUBT_FEW;
    return reading->doubt == DOUBT_MUTE ? DOUBT_MUTE : DOUBT_NONE;
}

Reading contrast_judge(const Contrast *contrast, Duration span, uint64_t needed)
{
    const Condition *condition = contrast->condition;
    Reading reading = window_judge(contrast->parties[SIDE_STRUCK].seen, span);
    Reading control = window_judge(contrast->parties[SIDE_CONTROL].seen, span);
    reading.control.value = contrast_scale(contrast, control.value);
    reading.control.samples = control.samples;
    reading.limit = reading.control.value * condition->value;
    bool holds = condition_accepts(condition, reading.value, reading.limit);
    bool healthy = holds != condition->alarm;
    if (holds && !condition->alarm)
        needed = MAX(needed, condition_samples_needed(condition, reading.limit));
    reading.control.needed = needed;

    reading.doubt = party_doubt(condition, &reading, needed);
    if (reading.doubt == DOUBT_MUTE && !healthy)
        reading.doubt = DOUBT_NONE;
    Doubt other = party_doubt(condition, &control, needed);
    reading.control.doubted = other && reading.doubt != DOUBT_GAP;
    if (reading.control.doubted)
        reading.doubt = other;
    if (!reading.doubt && holds != contrast_holds_without_lag(contrast, span))
        reading.doubt = DOUBT_LATE;
    reading.outcome = reading.doubt ? CHECK_UNKNOWN : holds ? CHECK_HELD : CHECK_BROKEN;
    return reading;
}

static void note_add_side(GString *note, const char *name, Unit unit, double value,
                          uint64_t samples)
{
    g_string_append_printf(note, "%s %s in %" G_GUINT64_FORMAT " samples", name,
                           isnan(value) ? "nothing" : units_format(unit, value).text, samples);
}

CheckResult contrast_report(const Contrast *contrast, const Reading *reading)
{
    const Condition *condition = contrast->condition;
    Reading shown = *reading;
    shown.doubt = reading->doubt == DOUBT_FEW ? DOUBT_NONE : reading->doubt;
    CheckResult check = window_report(
        contrast->parties[reading->control.doubted ? SIDE_CONTROL : SIDE_STRUCK].seen, &shown);
    GString *note = g_string_new(NULL);
    note_add_side(note, "struck hosts", condition->unit, reading->value, reading->samples);
    note_add_side(note, ", control", condition->unit, reading->control.value,
                  reading->control.samples);
    if (reading->doubt == DOUBT_FEW)
        g_string_append_printf(note, ", too few samples: each side needs %" G_GUINT64_FORMAT,
                               reading->control.needed);
    if (check.note)
        g_string_append_printf(note, ", %s", check.note);
    g_free(check.note);
    check.note = g_string_free(note, false);
    return check;
}
