/* An interceptor with no kernel under it: its client and its server are ends of socket pairs. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* What passed between the client and the server, which the caller frees. */
typedef struct {
    GString *sent, *delivered;
    bool struck; /* a fault affected something */
} Transcript;

void transcript_clear(Transcript *transcript);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transcript, transcript_clear)

/* That is written anew, so the server gets other bytes than the client sent. */
static inline bool transcript_is_http2(const Transcript *transcript)
{
    return g_str_has_prefix(transcript->sent->str, "PRI * HTTP/2.0");
}

/* `faults` are up to nine steps in YAML, and end with NULL. The first is always in force, and each
 * bit of the script's first byte adds one more. The rest is moves, with `~~` between them, each of
 * which is a letter and perhaps some bytes:
 *
 *   c, s   the client or the server sends them    C, S   it shuts its side
 *   m, M   the same, many times over              u      a UDP query, and after `=>` its answer
 *   x      the faults end, and so their delays    d      the connection begins to drain */
Transcript stage_play(const char *const *faults, Input script);
