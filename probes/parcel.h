/* A probe as it travels to an agent: its keys, its marks, and the credentials that those name. */
#pragma once

#include "probes/probe.h"

/* With `credentials`, reads every secret and file here, or fails with ERROR_REFUSED. */
json_t *probe_pack(const ProbeSpec *spec, bool credentials, GError **error);

/* Only loads the keys, so the result must not be opened. */
ProbeSpec *probe_peek(const json_t *parcel, GError **error);

/* A spec that takes every credential from the parcel, and none from this host's files or
 * variables. Those that must be files are kept in memory for as long as the process lasts. */
ProbeSpec *probe_unpack(const json_t *parcel, GError **error);

/* The event that ends a request, in a `samples` message. */
json_t *sample_pack(const Sample *sample);

/* Of a request that started then. It borrows `detail`, which is not yet made printable. */
Sample sample_unpack(const json_t *event, Instant start);
