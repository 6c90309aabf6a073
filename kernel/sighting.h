/* What the observer's programs tell the injector of a target's connections. */
#pragma once

#include <linux/types.h>

enum sighting_kind {
    SIGHTING_DIALLED,
    SIGHTING_CONNECTED,
    SIGHTING_SENT,
    SIGHTING_RECEIVED,
    SIGHTING_HUNG_UP, /* the peer has closed or reset it */
    SIGHTING_RELEASED,
    SIGHTING_OVERLAPPED, /* the target seems to ask again before it has an answer */
    SIGHTING_ECHOED,     /* a datagram has been answered */

    /* From the interceptor. */
    SIGHTING_OPENED, /* it reads the connection's requests from now on */
    SIGHTING_SHUT,   /* or no longer */
    SIGHTING_ATTEMPTED,
    SIGHTING_CONCLUDED,
};

enum sighting_flags {
    SIGHTING_CROSSED = 1 << 0, /* the peer sent it before it had any of the target's last burst */
    SIGHTING_FAILED = 1 << 1,  /* the connection was dead when it was released */
    SIGHTING_UNSENT = 1 << 2,  /* `connect` failed at once */
    SIGHTING_TLS = 1 << 3,
    SIGHTING_HTTP1 = 1 << 4,
};

enum record_type {
    RECORD_CLIENT_HELLO = 1, /* a handshake record that starts with one */
    RECORD_CIPHER_CHANGE = 20,
    RECORD_ALERT,
    RECORD_HANDSHAKE,
    RECORD_DATA,
};

#define SIGHTING_RECORDS 6

struct sighting {
    __u64 socket; /* its cookie */
    __u64 at;     /* CLOCK_MONOTONIC */
    __u32 fingerprint;
    __u16 status;
    __u8 kind, flags;
    __u32 contact, weight; /* in a survey: whose call it is, and how many it stands for */
    union {
        struct {
            __u16 length, type;
        } records[SIGHTING_RECORDS]; /* of TLS, that start in the segment; type 0 ends them */
        struct {
            __u64 id;
            __u32 ending;
        } attempt;
        __u64 asked_at; /* of SIGHTING_ECHOED */
    };
};

struct burst_totals {
    __u64 served, other;
    __u64 lost;         /* sightings */
    __u64 lost_answers; /* of DNS */
};

#define FINGERPRINT_START 2166136261U

/* The most of a request line that is hashed. */
#define FINGERPRINT_BYTES 2048

/* FNV-1a. */
static inline __attribute__((always_inline)) __u32 fingerprint_add(__u32 hash, __u8 byte)
{
    return (hash ^ byte) * 16777619U;
}
