#include "controller/schedule/timetable.h"

#include "common/text.h"
#include "controller/schedule/cron.h"

#define LONGEST_WINDOW_DAYS 8

struct Timetable {
    Node *cron_node, *random_node, *zone_node;
    Duration jitter;

    Cron cron;
    Blackout window; /* of `random` */
    GTimeZone *zone;
    char *text;
};

const Param timetable_params[] = {
    {"cron", &param_node, offsetof(Timetable, cron_node), .help = "five fields, or @daily"},
    {"random", &param_node, offsetof(Timetable, random_node),
     .help = "once in each such window, as in Mon-Fri 09:00-17:00"},
    {"zone", &param_node, offsetof(Timetable, zone_node), .help = "a time zone (default: UTC)"},
    {"jitter", &param_duration, offsetof(Timetable, jitter), "a random delay of up to this",
     .maximum = 7 * DAY_SECONDS * SECOND},
    {0},
};

static void timetable_clear(void *data)
{
    Timetable *timetable = data;
    params_clear(timetable_params, timetable);
    param_blackout.clear(NULL, &timetable->window);
    g_clear_pointer(&timetable->zone, g_time_zone_unref);
    g_free(timetable->text);
}

Timetable *timetable_ref(Timetable *timetable)
{
    return g_atomic_rc_box_acquire(timetable);
}

void timetable_unref(Timetable *timetable)
{
    g_atomic_rc_box_release_full(timetable, timetable_clear);
}

static bool timetable_read_window(Timetable *timetable, GError **error)
{
    const Node *node = timetable->random_node;
    if (!blackout_read(&timetable->window, node, error))
        return false;
    if (!timetable->window.days)
        return node_fail(error, node, "give days of the week, as in 'Mon-Fri 09:00-17:00'");
    if (timetable->window.zone && timetable->zone_node)
        return node_fail(error, timetable->zone_node, "the window has a time zone already");
    return !timetable->jitter ||
           node_fail(error, node, "'jitter' goes with 'cron'; this time is random already");
}

static bool timetable_read_zone(Timetable *timetable, GError **error)
{
    const Node *node = timetable->zone_node;
    if (timetable->window.zone)
        timetable->zone = g_time_zone_ref(timetable->window.zone);
    else if (!node)
        timetable->zone = g_time_zone_new_utc();
    else if (node_scalar(node, error))
        timetable->zone = zone_load(node->text, node, error);
    return timetable->zone;
}

static char *timetable_spell(const Timetable *timetable)
{
    const Node *node = timetable->cron_node ?: timetable->random_node;
    g_autofree char *written = g_strdup(node->text);
    g_autofree char *times = text_printable(g_strstrip(written), -1);
    GString *text = g_string_new(timetable->cron_node ? "" : "at random in ");
    g_string_append(text, times);
    if (!timetable->window.zone)
        g_string_append_printf(text, " %s", g_time_zone_get_identifier(timetable->zone));
    if (timetable->jitter)
        g_string_append_printf(text, ", jitter %s",
                               units_format_exact(UNIT_DURATION, (double)timetable->jitter).text);
    return g_string_free(text, FALSE);
}

/* Between braces, YAML cuts `0 9,17 * * *` at the comma, and takes the rest for a key. */
static bool timetable_check_commas(const Node *map, GError **error)
{
    PTR_ARRAY_FOREACH (const Node, entry, map->kind == NODE_MAP ? map->children : NULL)
        if (node_is_empty(entry) && strchr(entry->key->text, ' '))
            return node_fail(error, entry->key, "between { and }, quote a value that has a comma");
    return true;
}

static bool timetable_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                            GError **error)
{
    Timetable *timetable = *(Timetable **)value = g_atomic_rc_box_new0(Timetable);
    if (node->kind == NODE_SCALAR)
        timetable->cron_node = node_copy(node);
    else if (!timetable_check_commas(node, error) ||
             !params_load(node, timetable_params, timetable, error))
        return false;
    if (!timetable->cron_node == !timetable->random_node)
        return node_fail(error, node, "a schedule needs exactly one of 'cron' and 'random'");
    bool read = timetable->cron_node ? cron_parse(&timetable->cron, timetable->cron_node, error)
                                     : timetable_read_window(timetable, error);
    if (!read || !timetable_read_zone(timetable, error))
        return false;
    timetable->text = timetable_spell(timetable);
    return true;
}

static char *timetable_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    const Timetable *timetable = *(Timetable *const *)value;
    return timetable ? g_strdup(timetable->text) : NULL;
}

static void timetable_release(const Param *param G_GNUC_UNUSED, void *value)
{
    g_clear_pointer((Timetable **)value, timetable_unref);
}

const ParamType param_timetable = {"SCHEDULE", sizeof(Timetable *), timetable_parse,
                                   timetable_format, timetable_release};

const char *timetable_text(const Timetable *timetable)
{
    return timetable->text;
}

GTimeZone *timetable_zone(const Timetable *timetable)
{
    return timetable->zone;
}

/* The first moment at which the zone's clocks show `reading` or more. So a repeated reading counts
 * once, a skipped one counts at the change, and later readings never come earlier. */
static int64_t zone_reach(GTimeZone *zone, int64_t reading)
{
    Period range = zone_resolve(zone, reading);
    if (range.from + zone_offset(zone, range.from) == reading)
        return range.from;
    while (range.from < range.to) {
        int64_t middle = range.from + (range.to - range.from) / 2;
        if (middle + zone_offset(zone, middle) < reading)
            range.from = middle + 1;
        else
            range.to = middle;
    }
    return range.to;
}

/* A time in the period, or its start if it is empty. Changing this would make controllers of two
 * versions disagree. */
static int64_t period_draw(Period period, const char *name)
{
    g_autofree char *seed = g_strdup_printf("%" G_GINT64_FORMAT " %s", period.from, name);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, seed, -1);
    digest[15] = '\0';
    return period.from + g_ascii_strtoll(digest, NULL, 16) % MAX(1, period.to - period.from);
}

static int64_t slot_next(const Timetable *timetable, int64_t after)
{
    int64_t reading = after + zone_offset(timetable->zone, after), slot;
    do {
        reading = cron_next(&timetable->cron, reading);
        slot = zone_reach(timetable->zone, reading);
    } while (slot <= after);
    return slot;
}

/* A delay ends before the following slot, which keeps the runs in order. So of the slots that are
 * past, only the last can still be due. */
static int64_t jittered_next(const Timetable *timetable, const char *name, int64_t after)
{
    int64_t jitter = timetable->jitter / SECOND, back = MIN(60, jitter);
    while (back < jitter && slot_next(timetable, after - back) > after)
        back *= 2;
    for (int64_t slot = slot_next(timetable, after - back), following;; slot = following) {
        following = slot_next(timetable, slot);
        int64_t due = period_draw((Period){slot, MIN(slot + jitter, following)}, name);
        if (due > after)
            return due;
    }
}

static int64_t window_next(const Timetable *timetable, const char *name, int64_t after)
{
    const Blackout *window = &timetable->window;
    for (int64_t day = MAX(0, after / DAY_SECONDS - LONGEST_WINDOW_DAYS - 1);; day++) {
        if (!blackout_begins_on(window, day))
            continue;
        Period period = {zone_reach(timetable->zone, day * DAY_SECONDS + window->from),
                         zone_reach(timetable->zone, day * DAY_SECONDS + window->to)};
        int64_t due = period.to < after ? after : period_draw(period, name);
        if (due > after)
            return due;
    }
}

int64_t timetable_next(const Timetable *timetable, const char *name, int64_t after)
{
    if (timetable->random_node)
        return window_next(timetable, name, after);
    return timetable->jitter ? jittered_next(timetable, name, after) : slot_next(timetable, after);
}
