/* KPI probes: sources of samples, on a fixed schedule. */
#pragma once

#include <sys/types.h>

#include "common/loop.h"
#include "common/target.h"

typedef struct ProbeMethods ProbeMethods;

/* What a kind's samples can tell, and so which metrics a condition may use. */
typedef enum {
    MEASURES_REQUESTS = 1 << 0, /* success, errors, failures, count, rate, inflight and latency */
    MEASURES_VALUE = 1 << 1,    /* value */
} ProbeMeasures;

/* What an agent has said of a probe's target. The text is borrowed. */
typedef struct {
    int64_t processes;      /* how many are live, or -1 if that could not be told */
    const char *netns_path; /* of its one network namespace, or NULL */
    ino_t netns_inode;
    const char *absent; /* without a path, why */
} Whereabouts;

/* From the reply to `locate`, or its error. Borrows from both. */
Whereabouts whereabouts_read(const json_t *reply, const GError *error);

/* How soon a probe follows its target into another namespace. */
#define PROBE_LOCATE_INTERVAL (100 * MILLISECOND)

/* A kind's one descriptor. */
typedef struct {
    const char *name; /* the key that selects it, which is also a row of `params` */
    const char *summary;
    const Param *params; /* fills the settings */
    size_t settings_size;
    unsigned measures;

    /* Its own defaults, or 0. */
    double rate;
    Duration timeout;

    /* Optional: checks what no single row can. `map` is for positions. */
    bool (*validate)(void *settings, const Node *map, GError **error);

    /* Optional: whether these settings give a value, where `measures` does not promise one. */
    bool (*gives_value)(const void *settings);

    /* Optional: frees what `validate` made. */
    void (*clear)(void *settings);

    bool offline; /* it makes no sockets, and so takes no `inside` */

    /* Optional: its timeouts are not the service's doing, but missing samples with this detail. */
    const char *silence;

    /* Optional, together: the target that each request is about, and what takes the answers. */
    json_t *(*target)(const Node *map);
    void (*located)(void *state, const Whereabouts *whereabouts);

    const ProbeMethods *methods; /* NULL for `calls`, which an agent carries out */
} ProbeKind;

/* Ends with NULL. */
extern const ProbeKind *const probe_kinds[];

/* A sort of reply that a pattern check wants told from others. Either may be NULL. */
typedef struct {
    GRegex *body;
    GRegex *header; /* for one of its header's lines, without the line break */
} ReplyMark;

#define PROBE_MAX_MARKS 32

/* One probe, as asked for. */
typedef struct {
    const ProbeKind *kind;
    double rate;      /* per second, above 0; default 10/s */
    Duration timeout; /* above 0, from the planned start; default 1s */
    void *settings;
    unsigned measures;
    GArray *marks; /* ReplyMark, or NULL. A reply that matches number n has bit n in its sample */
    Target inside;
    char *netns;
    json_t *target; /* what an agent must locate, or NULL: either of those two, or the kind's */
    json_t *keys;   /* as written */
} ProbeSpec;

/* It makes its sockets in the network namespace of its `target`. */
static inline bool probe_is_inside(const ProbeSpec *spec)
{
    return spec->target && !spec->kind->target;
}

/* It sends nothing. Its `rate` only sizes windows. */
static inline bool probe_is_passive(const ProbeSpec *spec)
{
    return spec->kind->methods == NULL;
}

/* Of a `calls` probe: its `target` and `peer` as written, for an agent. Borrowed. */
json_t *probe_calls_scope(const ProbeSpec *spec);

/* Whether it is a `calls` probe with a `port`. */
bool probe_watches_served(const ProbeSpec *spec);

/* Of a `command` probe: its words, which end with NULL. Else NULL. Borrowed. */
char *const *probe_command_line(const ProbeSpec *spec);

/* Returns the mark's bit, or 0 if there are too many. */
uint32_t probe_spec_add_mark(ProbeSpec *spec, GRegex *body, GRegex *header);

/* The keys that kinds share: `rate`, `timeout`, `inside` and `netns`. */
extern const Param probe_spec_params[];

/* Loads a map that has the key of exactly one kind. Initialises no library and opens nothing. */
ProbeSpec *probe_spec_load(const Node *map, GError **error);
void probe_spec_free(ProbeSpec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProbeSpec, probe_spec_free)

typedef enum {
    SAMPLE_OK,
    SAMPLE_FAILED,  /* the service's doing: a wrong answer, a refusal, a timeout */
    SAMPLE_MISSING, /* no data: Squall ran out of descriptors or time, or a source failed */
    SAMPLE_IDLE, /* no news: a passive probe has seen all up to then, or a rate needs two reads */
} SampleOutcome;

typedef struct {
    uint64_t serial; /* as given to on_start */
    Instant start;   /* planned */
    Instant end;
    Duration lag; /* the part of end - start that is Squall's own: how late it really began */
    SampleOutcome outcome;
    double value;       /* of a kind that measures one; else NAN */
    const char *detail; /* unless OK, why, in a few printable words: "status 503". Borrowed */
    bool unanswered;    /* it failed for want of a reply, and not because of what one said */
    int status;         /* of an HTTP reply; else 0 */
    uint32_t marks;
} Sample;

/* Each on_start is followed by exactly one on_sample, soon after the timeout at the latest, so a
 * listener can tell what is outstanding. Serials count up from 0 without a gap, and planned starts
 * rise with them. Samples end in any order.
 *
 * A request whose timeout is mostly spent before it could begin is SAMPLE_MISSING, never failed.
 * After a long stall, one missing sample may stand for all that were due from its start to its end.
 *
 * Both are called from the loop, never from within a function below. Neither may free the probe. */
typedef struct {
    void (*on_start)(void *context, uint64_t serial, Instant planned);
    void (*on_sample)(void *context, const Sample *sample);
} ProbeHandlers;

typedef struct Probe Probe;

/* Does any slow set-up, and sends nothing. Borrows `spec`. */
Probe *probe_new(Loop *loop, const ProbeSpec *spec, const ProbeHandlers *handlers, void *context,
                 GError **error);

/* Request n is planned for `first` + n / rate, whatever is outstanding. Nothing blocks the loop. */
void probe_start(Probe *probe, Instant first);

/* When the next request is planned for. */
Instant probe_next_start(const Probe *probe);

/* For a probe with a `target`: what an agent has just said of it. One that runs inside needs this
 * before it starts and then often; another needs it after each on_start. */
void probe_located(Probe *probe, const Whereabouts *whereabouts);

/* Drops outstanding requests, and calls no handler. */
void probe_free(Probe *probe);
