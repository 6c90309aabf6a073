/* One probe's requests or calls, kept one by one for the pattern checks. */
#pragma once

#include "controller/model/condition.h"

/* Past this many, a track has a gap. */
#define TRACK_MAX_EPISODES 5000000

typedef enum {
    ENDING_PENDING,
    ENDING_OK,
    ENDING_REJECTED,  /* by a reply */
    ENDING_FAILED,    /* refused or broken, with no reply */
    ENDING_UNREACHED, /* a connection that the network or the caller ended before it was made */
    ENDING_GIVEN_UP,  /* by the side that asked */
    ENDING_EMPTY,     /* a connection with no call on it */
    ENDING_MISSING,
} Ending;

typedef struct {
    uint64_t serial;
    Instant start, end; /* NEVER while it is pending */
    Duration lag;
    double value;
    uint32_t marks; /* of a request: a bit for each ReplyMark. Of a call: its fingerprint, or 0 */
    uint16_t status;
    uint8_t ending;
} Episode;

/* What else the target of a `calls` probe had done by one moment, as totals. */
typedef struct {
    Instant at;
    uint64_t served, other; /* bursts that it sent: to its clients, and to other peers */
    unsigned processes;
    uint64_t overlaps; /* requests that hid behind an open call on the same connection */
} Vitals;

typedef struct {
    const NamedProbe *probe;
    GArray *episodes; /* Episode, by start */
    GArray *vitals;   /* Vitals, by time */
    Instant frontier; /* all that start before this are listed */
    Instant gap_end;  /* of the latest stretch without data, or 0 */
    char *gap;
} Track;

/* Part of a track. It is valid until the track changes. */
typedef struct {
    const Episode *begin, *end;
} Stretch;

#define STRETCH_FOREACH(episode, stretch)                                                          \
    for (const Episode *episode = (stretch).begin; (episode) < (stretch).end; (episode)++)

static inline size_t stretch_length(Stretch stretch)
{
    return (size_t)(stretch.end - stretch.begin);
}

Track *track_new(const NamedProbe *probe);
void track_free(Track *track);

/* Serials and starts rise. */
void track_begin(Track *track, uint64_t serial, Instant start);

/* Takes all but the start from `ended`. */
void track_end(Track *track, const Episode *ended);

/* The same, from a sample of a probe that makes requests. */
void track_take_sample(Track *track, const Sample *sample);

void track_note_vitals(Track *track, Vitals vitals);
void track_note_gap(Track *track, Instant end, const char *why);

/* Drops what lies between the two. */
void track_forget(Track *track, Instant from, Instant until);

/* Those that start from `from`, and before `until`. */
Stretch track_stretch(const Track *track, Instant from, Instant until);

/* The last that are known of that moment, or else the first. */
Vitals track_vitals(const Track *track, Instant at);
