/* A request, query or handshake, as far as faults choose by it. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "common/error.h"

/* Borrowed bytes, with no NUL after them. */
typedef struct {
    const char *text;
    size_t length;
} Slice;

#define SLICE(literal) ((Slice){literal, sizeof(literal) - 1})

static inline Slice slice_of(const char *text)
{
    return (Slice){text, strlen(text)};
}

/* What follows the first `count` bytes. */
static inline Slice slice_from(Slice slice, size_t count)
{
    return (Slice){slice.text + count, slice.length - count};
}

static inline bool slice_equal(Slice one, Slice other)
{
    return one.length == other.length && memcmp(one.text, other.text, one.length) == 0;
}

/* Whatever the case of its letters. */
static inline bool slice_is(Slice one, Slice other)
{
    return one.length == other.length && g_ascii_strncasecmp(one.text, other.text, one.length) == 0;
}

static inline bool slice_starts(Slice slice, Slice start)
{
    return slice.length >= start.length && memcmp(slice.text, start.text, start.length) == 0;
}

/* The most that the head of an HTTP message may hold. */
#define HEAD_BYTES ((size_t)64 * 1024)
#define HEAD_FIELDS 1024

/* The largest request that can be sent twice. */
#define LARGEST_COPY ((size_t)1024 * 1024)

typedef struct {
    Slice name, value;
} HeaderField;

/* A gRPC call is an HTTP request too. */
typedef enum { SUBJECT_HTTP, SUBJECT_GRPC, SUBJECT_DNS, SUBJECT_TLS } Subject;

typedef struct {
    Subject subject;
    Slice method, path;
    Slice host; /* perhaps with a port; of a DNS query, the name */
    const HeaderField *fields;
    size_t field_count;
    unsigned port; /* that was dialled, which stands in for one that `host` leaves out; or 0 */
} Call;

/* Each list holds char *, and an absent one matches every call. In a pattern, `*` stands for any
 * run of characters. */
typedef struct {
    GArray *methods, *paths, *hosts;
    GArray *headers; /* Header: each must be there */
} CallFilter;

bool filter_takes_call(const CallFilter *filter, const Call *call);

/* A pattern without a port matches on any. */
bool filter_takes_host(const CallFilter *filter, Slice host, unsigned port);
