/* What the observer's programs keep and tell when they survey all of a target's peers. */
#pragma once

#include <linux/types.h>

#define MAX_CONTACTS 4096
#define LONGEST_ANSWER 2048

/* Where one contact shows several, the first here is the most telling. */
enum language {
    LANGUAGE_UNKNOWN,
    LANGUAGE_HTTP2,
    LANGUAGE_HTTP,
    LANGUAGE_POSTGRES,
    LANGUAGE_MYSQL,
    LANGUAGE_REDIS,
    LANGUAGE_AMQP,
    LANGUAGE_MONGODB,
    LANGUAGE_NATS,
    LANGUAGE_SSH,
    LANGUAGE_DNS,
    LANGUAGE_TLS,
    LANGUAGES,
};

/* A peer that the target dials or, with no address, a port on which it serves. */
struct contact {
    __u64 address[2]; /* IPv4 is mapped */
    __u16 port, transport;
    __u32 served;
};

struct enrolment {
    __u64 at;   /* CLOCK_MONOTONIC */
    __u64 slot; /* of its tally. Slot 0 stands for all that found no room */
};

/* One processor's. */
struct tally {
    __u64 connections;
    __u64 turns;      /* requests served, datagrams sent, or chances to sample a call */
    __u64 slept;      /* those of the turns that were worked out from counts of segments */
    __u64 answers;    /* datagrams */
    __u32 unreported; /* turns since the last sample */
    __u32 language;
};

static inline void tally_add(struct tally *sum, const struct tally *part)
{
    sum->connections += part->connections;
    sum->turns += part->turns;
    sum->slept += part->slept;
    sum->answers += part->answers;
    if (part->language && (!sum->language || part->language < sum->language))
        sum->language = part->language;
}

struct dns_answer {
    __u64 at;
    __u32 length;
    __u8 bytes[LONGEST_ANSWER];
};

/* Whether the first port was chosen by its program and the second by a kernel, as a server's and
 * its client's are. Other hosts are taken to have the usual range. */
static inline __attribute__((always_inline)) int ports_look_served(__u32 local, __u32 peer,
                                                                   __u32 first_ephemeral)
{
    return local < first_ephemeral && peer >= 32768;
}
