#include "controller/measure/track.h"

/* Vitals are told far more often than they are needed. */
#define VITALS_INTERVAL (15 * MILLISECOND)

Track *track_new(const NamedProbe *probe)
{
    Track *track = g_new(Track, 1);
    *track = (Track){probe, g_array_sized_new(false, false, sizeof(Episode), 64),
                     g_array_new(false, false, sizeof(Vitals)), .gap = NULL};
    return track;
}

void track_free(Track *track)
{
    g_array_unref(track->episodes);
    g_array_unref(track->vitals);
    g_free(track->gap);
    g_free(track);
}

/* The index of the first element whose number at `offset` is not below `key`. */
static unsigned array_seek(GArray *array, size_t offset, int64_t key)
{
    size_t size = g_array_get_element_size(array);
    unsigned low = 0, high = array->len;
    while (low < high) {
        unsigned middle = low + (high - low) / 2;
        int64_t number = 0;
        memcpy(&number, array->data + middle * size + offset, sizeof number);
        if (number < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void track_note_gap(Track *track, Instant end, const char *why)
{
    track->gap_end = MAX(track->gap_end, end);
    g_free(track->gap);
    track->gap = g_strdup(why ? why : "a sample is missing");
}

void track_begin(Track *track, uint64_t serial, Instant start)
{
    Episode episode = {serial, start, NEVER, .ending = ENDING_PENDING};
    track->frontier = MAX(track->frontier, start);
    if (track->episodes->len < TRACK_MAX_EPISODES)
        g_array_append_val(track->episodes, episode);
    else
        track_note_gap(track, start, "a pattern check can take in 5,000,000 samples at most");
}

void track_end(Track *track, const Episode *ended)
{
    unsigned index = array_seek(track->episodes, offsetof(Episode, serial), (int64_t)ended->serial);
    Episode *episode = &g_array_index(track->episodes, Episode, index);
    if (index == track->episodes->len || episode->serial != ended->serial)
        return;
    Instant start = episode->start;
    *episode = *ended;
    episode->start = start;
    episode->end = MAX(ended->end, start);
}

static Ending sample_ending(const Sample *sample, Duration timeout)
{
    if (sample->outcome != SAMPLE_FAILED)
        return sample->outcome == SAMPLE_OK ? ENDING_OK : ENDING_MISSING;
    if (sample->end - sample->start >= timeout)
        return ENDING_GIVEN_UP;
    return sample->unanswered ? ENDING_FAILED : ENDING_REJECTED;
}

void track_take_sample(Track *track, const Sample *sample)
{
    track_end(track, &(Episode){sample->serial, sample->start, sample->end, sample->lag,
                                sample->value, sample->marks, (uint16_t)sample->status,
                                sample_ending(sample, track->probe->spec->timeout)});
    if (sample->outcome == SAMPLE_MISSING)
        track_note_gap(track, sample->end, sample->detail);
}

void track_note_vitals(Track *track, Vitals vitals)
{
    track->frontier = MAX(track->frontier, vitals.at);
    Vitals last = track_vitals(track, NEVER);
    if (vitals.at - last.at >= VITALS_INTERVAL || vitals.processes != last.processes)
        g_array_append_val(track->vitals, vitals);
}

static void array_forget(GArray *array, size_t offset, Instant from, Instant until)
{
    unsigned first = array_seek(array, offset, from), last = array_seek(array, offset, until);
    if (last > first)
        g_array_remove_range(array, first, last - first);
}

void track_forget(Track *track, Instant from, Instant until)
{
    array_forget(track->episodes, offsetof(Episode, start), from, until);
    array_forget(track->vitals, offsetof(Vitals, at), from, until);
}

Stretch track_stretch(const Track *track, Instant from, Instant until)
{
    const Episode *all = &g_array_index(track->episodes, Episode, 0);
    return (Stretch){all + array_seek(track->episodes, offsetof(Episode, start), from),
                     all + array_seek(track->episodes, offsetof(Episode, start), MAX(from, until))};
}

Vitals track_vitals(const Track *track, Instant at)
{
    unsigned after = array_seek(track->vitals, offsetof(Vitals, at), at);
    return track->vitals->len ? g_array_index(track->vitals, Vitals, MAX(after, 1) - 1)
                              : (Vitals){0};
}
