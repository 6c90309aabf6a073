/* Names a protocol by the first bytes of a message, whichever side sent it. */
#pragma once

#include "kernel/payload.h"
#include "kernel/survey.h"

#define WORD(a, b, c, d) ((__u32)(a) << 24 | (b) << 16 | (c) << 8 | (d))

enum { POSTGRES_STARTUP = 0x30000, POSTGRES_WANTS_TLS = 80877103, POSTGRES_WANTS_GSS = 80877104 };

/* An array of fewer than ten bulk strings, or of fewer than a hundred. */
static __always_inline bool words_are_redis(__u32 first, __u32 second)
{
    return first >> 24 == '*' && (((__u16)first == WORD(0, 0, '\r', '\n') && second >> 24 == '$') ||
                                  ((__u8)first == '\r' && second >> 16 == WORD(0, 0, '\n', '$')));
}

static __always_inline bool payload_is_mongodb(struct __sk_buff *skb, __u32 offset)
{
    enum { OP_QUERY = 2004, OP_MSG = 2013 };
    __u32 head[4];
    return bpf_skb_load_bytes(skb, offset, head, sizeof head) == 0 && head[2] == 0 &&
           (head[3] == OP_QUERY || head[3] == OP_MSG);
}

__noinline int language_read(struct __sk_buff *skb, __u32 offset)
{
    __be32 words[2];
    if (bpf_skb_load_bytes(skb, offset, words, sizeof words) < 0)
        return LANGUAGE_UNKNOWN;
    __u32 first = bpf_ntohl(words[0]);
    __u32 second = bpf_ntohl(words[1]);
    __u32 length = skb->len - offset;
    if (payload_starts(skb, offset, "PRI * H"))
        return LANGUAGE_HTTP2;
    if (payload_starts(skb, offset, "HTTP/1.") || request_read(skb, offset))
        return LANGUAGE_HTTP;
    if (record_read(skb, offset))
        return LANGUAGE_TLS;
    if (words_are_redis(first, second))
        return LANGUAGE_REDIS;
    if (first == length && (second >> 8 == POSTGRES_STARTUP >> 8 || second == POSTGRES_WANTS_TLS ||
                            second == POSTGRES_WANTS_GSS))
        return LANGUAGE_POSTGRES;
    /* The server's greeting: packet 0, of version 10. */
    if (__builtin_bswap32(first) + 4 == length && second >> 24 == 10)
        return LANGUAGE_MYSQL;
    if (first == WORD('A', 'M', 'Q', 'P'))
        return LANGUAGE_AMQP;
    if (first == WORD('S', 'S', 'H', '-'))
        return LANGUAGE_SSH;
    if (first == WORD('I', 'N', 'F', 'O') && second >> 16 == WORD(0, 0, ' ', '{'))
        return LANGUAGE_NATS;
    return payload_is_mongodb(skb, offset) ? LANGUAGE_MONGODB : LANGUAGE_UNKNOWN;
}

enum dns_sort { DNS_NEITHER, DNS_QUERY, DNS_ANSWER };

/* An answer here is one with records and no error. */
__noinline int dns_sort_read(struct __sk_buff *skb, __u32 offset)
{
    struct {
        __be16 id, flags, questions, answers, authorities, additionals;
    } head;
    if (bpf_skb_load_bytes(skb, offset, &head, sizeof head) < 0 || head.questions != bpf_htons(1))
        return DNS_NEITHER;
    __u16 flags = bpf_ntohs(head.flags) & 0xf84f;
    if (flags == 0x8000 && head.answers)
        return DNS_ANSWER;
    return !flags && !head.answers && !head.authorities && bpf_ntohs(head.additionals) <= 1
               ? DNS_QUERY
               : DNS_NEITHER;
}
