/* A block of HTTP/2 headers, kept until it is sent on. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "injector/intercept/call.h"

/* Starts zeroed. */
typedef struct {
    GByteArray *bytes;
    size_t count;
} Block;

/* False if that would take it past the limits of a head. */
bool block_add(Block *block, Slice name, Slice value, uint8_t flags);
void block_clear(Block *block);

/* Fills `pairs`, which has room for HEAD_FIELDS and then points into the block. */
void block_list(const Block *block, nghttp2_nv *pairs);

/* The same, as a call. */
Call block_to_call(const Block *block, HeaderField *fields);

/* Of a response: its first header is the status. */
int block_status(const Block *block);

/* The HTTP status that means what its `grpc-status` does, or `otherwise` if it has none. */
int block_grpc_status(const Block *block, int otherwise);
