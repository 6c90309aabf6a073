/* What the file programs and the injector agree on. */
#pragma once

#include "kernel/shared.h"

/* Each is a power of two, so that a mask proves an index to the verifier. */
#define FILE_CALLS 1024
#define PLACE_DEPTH 32

/* `path` as it was given, and with its symbolic links followed. */
#define PLACE_SPELLINGS 2

/* In `doubts`: no look at the policies will ever clear this process. */
#define DOUBT_FOREVER (~0ULL)

struct file_call {
    __u8 chosen;
    __s16 descriptor, path; /* the index of an argument, or -1 */
};

/* A path, as the digests of its names from the root down. */
struct file_place {
    __u64 names[PLACE_DEPTH];
    __u32 depth;
};

/* One step of FNV-1a. A name's digest starts at NAME_DIGEST_START, and takes its last byte first.
 */
#define NAME_DIGEST_START 0xcbf29ce484222325ULL
static inline __u64 name_digest_add(__u64 digest, __u8 byte)
{
    return (digest ^ byte) * 0x100000001b3ULL;
}
