#include "injector/intercept/http/block.h"

#include "common/grpc.h"

/* Stands before each name and value. */
typedef struct {
    uint32_t name, value, flags;
} Entry;

bool block_add(Block *block, Slice name, Slice value, uint8_t flags)
{
    if (!block->bytes)
        block->bytes = g_byte_array_sized_new(512);
    size_t at = block->bytes->len;
    if (block->count == HEAD_FIELDS ||
        at - block->count * sizeof(Entry) + name.length + value.length > HEAD_BYTES)
        return false;
    Entry entry = {(uint32_t)name.length, (uint32_t)value.length, flags};
    g_byte_array_set_size(block->bytes, (unsigned)(at + sizeof entry + name.length + value.length));
    uint8_t *end = mempcpy(block->bytes->data + at, &entry, sizeof entry);
    memcpy(mempcpy(end, name.text, name.length), value.text, value.length);
    block->count++;
    return true;
}

void block_clear(Block *block)
{
    g_clear_pointer(&block->bytes, g_byte_array_unref);
    block->count = 0;
}

/* Reads the entry at `*at`, and moves that past it. */
static nghttp2_nv block_next(const Block *block, size_t *at)
{
    Entry entry;
    memcpy(&entry, block->bytes->data + *at, sizeof entry);
    uint8_t *name = block->bytes->data + *at + sizeof entry;
    *at += sizeof entry + entry.name + entry.value;
    return (nghttp2_nv){name, name + entry.name, entry.name, entry.value, (uint8_t)entry.flags};
}

void block_list(const Block *block, nghttp2_nv *pairs)
{
    for (size_t index = 0, at = 0; index < block->count; index++)
        pairs[index] = block_next(block, &at);
}

Call block_to_call(const Block *block, HeaderField *fields)
{
    Call call = {SUBJECT_HTTP, SLICE(""), SLICE(""), SLICE(""), fields, block->count, 0};
    for (size_t index = 0, at = 0; index < block->count; index++) {
        nghttp2_nv pair = block_next(block, &at);
        Slice name = {(char *)pair.name, pair.namelen}, value = {(char *)pair.value, pair.valuelen};
        fields[index] = (HeaderField){name, value};
        if (slice_equal(name, SLICE(":method")))
            call.method = value;
        else if (slice_equal(name, SLICE(":path")))
            call.path = value;
        else if (slice_equal(name, SLICE(":authority")) ||
                 (slice_equal(name, SLICE("host")) && !call.host.length))
            call.host = value;
        else if (slice_equal(name, SLICE("content-type")) &&
                 slice_starts(value, SLICE("application/grpc")))
            call.subject = SUBJECT_GRPC;
    }
    return call;
}

/* Of its first three digits. */
static int pair_number(nghttp2_nv pair)
{
    int number = 0;
    for (size_t index = 0; index < MIN(pair.valuelen, 3); index++)
        number = number * 10 + g_ascii_digit_value((char)pair.value[index]);
    return number;
}

int block_status(const Block *block)
{
    return block->count ? pair_number(block_next(block, &(size_t){0})) : 0;
}

int block_grpc_status(const Block *block, int otherwise)
{
    static const int statuses[GRPC_CODE_COUNT] = {200, 499, 500, 400, 504, 404, 409, 403, 429,
                                                  400, 409, 400, 501, 500, 503, 500, 401};
    for (size_t index = 0, at = 0; index < block->count; index++) {
        nghttp2_nv pair = block_next(block, &at);
        int code = pair_number(pair);
        if (slice_equal((Slice){(char *)pair.name, pair.namelen}, SLICE("grpc-status")))
            return code >= 0 && code < GRPC_CODE_COUNT ? statuses[code] : 500;
    }
    return otherwise;
}
