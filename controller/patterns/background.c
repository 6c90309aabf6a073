#include "controller/patterns/background.h"

#include <math.h>

/* Background calls are few beside the load's. */
#define MOST_BACKGROUND 0.5

/* Without a load probe to compare with, only so slow and steady a series is taken for background.
 */
#define FASTEST_CHECK (100 * MILLISECOND)
#define STEADINESS 0.25
#define LEAST_ROTATION 3

/* How many times its usual rate the background may reach in a fault. */
#define MOST_SURGE 2

/* A connection that took this long to be made may have outlived the request that wanted it. */
#define STALL (100 * MILLISECOND)

typedef struct {
    Instant start, end;
} Interval;

/* The baseline's calls with one fingerprint. */
typedef struct {
    unsigned count, inside;
    Instant last;
    Duration shortest, longest; /* between two */
    bool rotated;               /* it takes turns with others, which together are the load */
} Class;

static int interval_compare(const void *one, const void *other)
{
    Instant first = ((const Interval *)one)->start, second = ((const Interval *)other)->start;
    return (first > second) - (first < second);
}

static bool track_is_load(const Track *track)
{
    const ProbeSpec *spec = track->probe->spec;
    return !probe_is_passive(spec) && (spec->measures & MEASURES_REQUESTS);
}

/* Sorted, and apart from one another. */
static GArray *busy_times(const Scene *scene, const Track *load)
{
    GArray *busy = g_array_new(false, false, sizeof(Interval));
    PTR_ARRAY_FOREACH (const Track, track, scene->tracks) {
        if (load ? track != load : !track_is_load(track))
            continue;
        ARRAY_FOREACH (const Episode, request, track->episodes)
            g_array_append_vals(
                busy, &(Interval){request->start, MIN(request->end, scene->now) + CLOCK_SLACK}, 1);
    }
    g_array_sort(busy, interval_compare);
    Interval *all = (Interval *)(void *)busy->data;
    unsigned kept = 0;
    for (unsigned index = 0; index < busy->len; index++) {
        if (kept > 0 && all[index].start <= all[kept - 1].end)
            all[kept - 1].end = MAX(all[kept - 1].end, all[index].end);
        else
            all[kept++] = all[index];
    }
    return g_array_set_size(busy, kept);
}

static int interval_locate(const void *instant, const void *element)
{
    const Interval *interval = element;
    return (*(const Instant *)instant > interval->end) -
           (*(const Instant *)instant < interval->start);
}

static bool call_is_inside(const Background *background, const Episode *call)
{
    return background->busy->len > 0 &&
           bsearch(&call->start, background->busy->data, background->busy->len, sizeof(Interval),
                   interval_locate);
}

static bool class_is_steady(const Class *class)
{
    return class->count > 1 && class->shortest >= FASTEST_CHECK &&
           (double)(class->longest - class->shortest) <= STEADINESS * (double)class->longest;
}

/* URLs that are called in turn are each as slow and steady as a check. But they are called equally
 * often, and together they are most of the calls, and faster than a check. */
static void classes_mark_rotation(GHashTable *classes, size_t calls)
{
    g_autoptr(GList) all = g_hash_table_get_values(classes);
    g_autofree unsigned *with_count = g_new0(unsigned, calls + 2);
    for (const GList *link = all; link; link = link->next)
        with_count[((const Class *)link->data)->count] += class_is_steady(link->data);
    for (const GList *link = all; link; link = link->next) {
        Class *class = link->data;
        const unsigned *near = &with_count[class->count];
        unsigned turns = near[-1] + near[0] + near[1];
        class->rotated = turns >= LEAST_ROTATION && class->shortest < turns * FASTEST_CHECK &&
                         (double)turns * class->count > MOST_BACKGROUND * (double)calls;
    }
}

static GHashTable *classes_gather(const Background *background, Stretch baseline)
{
    GHashTable *classes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    STRETCH_FOREACH (call, baseline) {
        Class *class = g_hash_table_lookup(classes, GUINT_TO_POINTER(call->marks));
        if (!class) {
            class = g_new(Class, 1);
            *class = (Class){.shortest = NEVER};
            g_hash_table_insert(classes, GUINT_TO_POINTER(call->marks), class);
        } else {
            class->shortest = MIN(class->shortest, call->start - class->last);
            class->longest = MAX(class->longest, call->start - class->last);
        }
        class->last = call->start;
        class->count++;
        class->inside += call_is_inside(background, call);
    }
    classes_mark_rotation(classes, stretch_length(baseline));
    return classes;
}

/* Whether some probe sent about that many requests in the baseline. */
static bool scene_has_load_of(const Scene *scene, size_t count)
{
    PTR_ARRAY_FOREACH (const Track, track, scene->tracks) {
        double requests = (double)stretch_length(scene_baseline(scene, track));
        if (track_is_load(track) && fabs(requests - (double)count) <= 1 + requests / 20)
            return true;
    }
    return false;
}

/* A check may keep step with the load by chance, and a slow load is always under way. */
static bool class_is_background(const Class *class, const Scene *scene, size_t calls, bool driven)
{
    if (driven && class->inside * 2 < class->count)
        return true;
    return class_is_steady(class) && !class->rotated &&
           class->count < MOST_BACKGROUND * (double)calls &&
           (class->inside < class->count || !scene_has_load_of(scene, class->count));
}

/* A queue's consumer calls about when the request ends: one call for each, and only some inside. */
static bool calls_are_driven(GHashTable *classes, const Scene *scene, size_t calls, size_t inside)
{
    size_t unsteady = calls, unsteady_inside = inside;
    GHashTableIter each;
    g_hash_table_iter_init(&each, classes);
    for (void *value = NULL; g_hash_table_iter_next(&each, NULL, &value);) {
        const Class *class = value;
        bool known = class_is_background(class, scene, calls, false);
        unsteady -= known ? class->count : 0;
        unsteady_inside -= known ? class->inside : 0;
    }
    if (scene_has_load_of(scene, unsteady) && !scene_has_load_of(scene, unsteady_inside))
        return false;
    return inside > 0 && ((double)inside >= (1 - MOST_BACKGROUND) * (double)calls ||
                          scene_has_load_of(scene, inside));
}

/* A fingerprint of 0 says nothing of a call. */
static void background_learn(Background *background, const Scene *scene, Stretch baseline)
{
    size_t inside = 0, calls = stretch_length(baseline), foreground = 0;
    STRETCH_FOREACH (call, baseline)
        inside += call_is_inside(background, call);
    g_autoptr(GHashTable) classes = classes_gather(background, baseline);
    background->driven = calls_are_driven(classes, scene, calls, inside);

    GHashTableIter each;
    g_hash_table_iter_init(&each, classes);
    unsigned singles = 0;
    for (void *fingerprint = NULL, *value = NULL;
         g_hash_table_iter_next(&each, &fingerprint, &value);) {
        const Class *class = value;
        if (fingerprint && class_is_background(class, scene, calls, background->driven)) {
            g_hash_table_add(background->fingerprints, fingerprint);
            background->anonymous |= class->count == 1;
            continue;
        }
        background->anonymous |= background->driven && class->inside < class->count;
        if (fingerprint) {
            foreground += class->count;
            singles += class->count == 1;
        }
    }
    background->unique = singles > 1 && singles == foreground;
}

static bool background_is_swamped(const Background *background, const Scene *scene)
{
    Stretch since = track_stretch(background->calls, scene->start, scene->end);
    unsigned outside = 0;
    STRETCH_FOREACH (call, since)
        outside += !call_is_inside(background, call) && !background_knows(background, call);
    return per_second(MAX(outside, 2) - 2, scene->end - scene->start) >
           MOST_SURGE * background->rate;
}

static bool call_is_stalled(const Episode *call)
{
    return call->ending == ENDING_EMPTY && call->end - call->start >= STALL;
}

static bool call_is_empty(const Episode *call)
{
    return call->ending == ENDING_EMPTY;
}

static double stretch_count(Stretch stretch, bool (*counts)(const Episode *))
{
    double count = 0;
    STRETCH_FOREACH (call, stretch)
        count += counts(call);
    return count;
}

static GPtrArray *calls_sift(const Background *background, Stretch stretch, bool learning)
{
    GPtrArray *own = g_ptr_array_new();
    STRETCH_FOREACH (call, stretch) {
        bool stray = background->driven && !call_is_inside(background, call) &&
                     (learning || background_suspects(background, call));
        if (!stray && !background_knows(background, call))
            g_ptr_array_add(own, (void *)call);
    }
    return own;
}

Background *background_new(const Scene *scene, const Track *calls, const Track *load)
{
    Background *background = g_new(Background, 1);
    *background =
        (Background){calls, g_hash_table_new(NULL, NULL), busy_times(scene, load), .rate = 0};
    Stretch baseline = scene_baseline(scene, calls);
    background_learn(background, scene, baseline);

    g_autoptr(GPtrArray) own = calls_sift(background, baseline, true);
    Duration span = scene->baseline_end - scene->baseline_start;
    background->load_rate = per_second(own->len, span);
    background->rate = per_second((double)(stretch_length(baseline) - own->len), span);
    for (unsigned index = 1; index < own->len; index++) {
        const Episode *call = own->pdata[index], *before = own->pdata[index - 1];
        background->longest_gap = MAX(background->longest_gap, call->start - before->start);
    }
    background->empty_rate = per_second(stretch_count(baseline, call_is_empty), span);
    double stalls = stretch_count(track_stretch(calls, scene->start, scene->end), call_is_stalled);
    background->stalled =
        per_second(stalls - 1, scene->end - scene->start) > MOST_SURGE * background->empty_rate;
    background->swamped = background_is_swamped(background, scene);
    return background;
}

void background_free(Background *background)
{
    g_hash_table_unref(background->fingerprints);
    g_array_unref(background->busy);
    g_free(background);
}

bool background_knows(const Background *background, const Episode *call)
{
    return (call_is_empty(call) && !(background->stalled && call_is_stalled(call))) ||
           g_hash_table_contains(background->fingerprints, GUINT_TO_POINTER(call->marks));
}

/* Calls that come when no request waits, and that the baseline cannot explain, are late retries. */
bool background_suspects(const Background *background, const Episode *call)
{
    return background->rate > 0 && !background->swamped && (background->anonymous || !call->marks);
}

/* A client may open a spare connection for each one that it drops. */
double background_estimate(const Background *background, Instant from, Instant until)
{
    double count = 0;
    Stretch stretch = track_stretch(background->calls, from, until);
    STRETCH_FOREACH (call, stretch)
        count += !call_is_empty(call) || !background_knows(background, call);
    double usual = background->rate * (double)(until - from) / SECOND;
    double empty = background->empty_rate * (double)(until - from) / SECOND;
    return count - usual + MIN(empty, (double)stretch_length(stretch) - count);
}

GPtrArray *background_subtract(const Background *background, Instant from, Instant until)
{
    return calls_sift(background, track_stretch(background->calls, from, until), false);
}
