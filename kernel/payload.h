/* Tells what a TCP segment's payload starts with: an HTTP/1 head, HTTP/2 frames or TLS records. */
#pragma once

#include "kernel/sighting.h"
#include "kernel/state.h"

enum { LONGEST_METHOD = 20, INTERIM_BYTES = 2048 };
enum { PREFACE_BYTES = 24, FRAME_HEAD = 9, FRAME_HEADERS = 1, FRAMES_READ = 64 };
enum { RECORD_HEAD = 5 };

struct scan {
    struct __sk_buff *skb;
    __u32 offset;
    __u32 result;
    __u32 target; /* of a request line: where that starts */
    __u32 found;
};

static __always_inline bool payload_starts(struct __sk_buff *skb, __u32 offset, const char text[8])
{
    __u64 word = 0;
    __u64 wanted = 0;
    __builtin_memcpy(&wanted, text, 7);
    return bpf_skb_load_bytes(skb, offset, &word, 7) == 0 && word == wanted;
}

static long request_step(__u32 index, struct scan *scan)
{
    __u8 byte = 0;
    if (bpf_skb_load_bytes(scan->skb, scan->offset + index, &byte, 1) < 0)
        return 1;
    if (!scan->target) {
        if (byte == ' ' && index > 0)
            scan->target = index + 1;
        else if (index >= LONGEST_METHOD || byte < 'A' || byte > 'Z')
            return 1;
    } else if (byte <= ' ') {
        scan->found = payload_starts(scan->skb, scan->offset + index + 1, "HTTP/1.");
        return 1;
    } else if (index == scan->target) {
        scan->found = byte == '/'; /* in case the line's end is out of sight */
    }
    scan->result = fingerprint_add(scan->result, byte);
    return 0;
}

/* The fingerprint of an HTTP/1 request, or 0. */
__noinline int request_read(struct __sk_buff *skb, __u32 offset)
{
    struct scan scan = {skb, offset, FINGERPRINT_START, 0, false};
    bpf_loop(FINGERPRINT_BYTES, request_step, &scan, 0);
    return scan.found ? (int)scan.result : 0;
}

static __always_inline bool status_is_interim(__u32 status)
{
    return status >= 100 && status < 200 && status != 101;
}

static long response_step(__u32 index, struct scan *scan)
{
    __u8 digits[3];
    if (bpf_skb_load_bytes(scan->skb, scan->offset + index + 9, digits, sizeof digits) < 0)
        return 1;
    if (payload_starts(scan->skb, scan->offset + index, "HTTP/1."))
        scan->result = (digits[0] & 15) * 100 + (digits[1] & 15) * 10 + (digits[2] & 15);
    return !status_is_interim(scan->result);
}

/* The status of an HTTP/1 response, or 0. The final one may follow an interim one at once. */
__noinline int response_read(struct __sk_buff *skb, __u32 offset)
{
    struct scan scan = {skb, offset, 0, 0, false};
    bpf_loop(INTERIM_BYTES, response_step, &scan, 0);
    return (int)scan.result;
}

static long frame_step(__u32 index, struct scan *scan)
{
    (void)index;
    __u8 head[4];
    if (bpf_skb_load_bytes(scan->skb, scan->offset, head, sizeof head) < 0)
        return 1;
    scan->offset += FRAME_HEAD + (head[0] << 16 | head[1] << 8 | head[2]);
    scan->found = head[3] == FRAME_HEADERS;
    return scan->found != 0;
}

__noinline int frames_have_headers(struct __sk_buff *skb, __u32 offset)
{
    struct scan scan = {skb, offset, 0, 0, false};
    bpf_loop(FRAMES_READ, frame_step, &scan, 0);
    return (int)scan.found;
}

/* A record's type above its length, or 0 if none starts there. */
__noinline int record_read(struct __sk_buff *skb, __u32 offset)
{
    __u8 head[RECORD_HEAD];
    __u8 message[4];
    if (bpf_skb_load_bytes(skb, offset, head, sizeof head) < 0 || head[0] < RECORD_CIPHER_CHANGE ||
        head[0] > RECORD_DATA || head[1] != 3 || head[2] > 4)
        return 0;
    int length = head[3] << 8 | head[4];
    bool hello = head[0] == RECORD_HANDSHAKE &&
                 bpf_skb_load_bytes(skb, offset + RECORD_HEAD, message, sizeof message) == 0 &&
                 message[0] == 1 && (message[2] << 8 | message[3]) + 4 == length;
    return (hello ? RECORD_CLIENT_HELLO : head[0]) << 16 | length;
}

__noinline int records_read(struct __sk_buff *skb, __u32 offset, struct sighting *sighting)
{
    for (int index = 0; sighting && index < SIGHTING_RECORDS; index++) {
        __u32 record = record_read(skb, offset);
        if (!record)
            break;
        sighting->records[index].type = record >> 16;
        sighting->records[index].length = (__u16)record;
        offset += RECORD_HEAD + (__u16)record;
    }
    return 0;
}
