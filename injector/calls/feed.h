/* The observer's programs, and the stream of what they and the interceptor see. */
#pragma once

#include "injector/net/network.h"
#include "kernel/sighting.h"
#include "kernel/survey.h"

/* A sighting is stamped a moment before it can be read. */
#define SETTLING (2 * MILLISECOND)

typedef struct Feed Feed;

/* Worker. Loads and attaches the programs, which watch nothing until feed_aim. Unless
 * `served_port` is 0, they watch the calls that come to it in place of those that go out. */
Feed *feed_new(Network *network, bool whole_namespace, bool surveying, uint16_t served_port,
               GError **error);
void feed_aim(Feed *feed, unsigned rule_slot);
void feed_free(Feed *feed);

/* Never blocks. Returns the sightings up to `*until` in the order of their times, and brings
 * `*until` forward if there are too many to take at once. */
GArray *feed_read(Feed *feed, Instant *until);

struct burst_totals feed_totals(Feed *feed);

/* Of a survey. The lowest port that the target's kernel picks by itself. */
void feed_set_ephemeral(Feed *feed, unsigned port);

/* Of a survey. Hands over the DNS answers that have come since the last call. */
typedef void (*AnswerVisitor)(void *context, const struct dns_answer *answer);
void feed_read_answers(Feed *feed, AnswerVisitor visit, void *context);

typedef struct {
    struct contact contact;
    struct enrolment enrolment;
    struct tally tally; /* of all processors */
} Contact;

/* Of a survey: Contact. The first stands for all that found no room. */
GArray *feed_read_contacts(Feed *feed);

/* Any thread. Adds a sighting, as of now, to each of the network's feeds but surveys. */
void feeds_tell(Network *network, struct sighting sighting);
