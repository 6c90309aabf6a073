/* As much of a DNS message as it takes to choose a query and to fail it. */
#pragma once

#include "injector/intercept/call.h"

#define DNS_HEADER_SIZE 12

/* What stands before a message in TCP. */
#define DNS_LENGTH_SIZE 2

#define DNS_LONGEST_NAME 255

/* In place of a response code: the query gets no response. */
#define DNS_SILENCE (-1)

typedef struct {
    char name[DNS_LONGEST_NAME + 1]; /* with dots, but none at the end */
    size_t name_length;
    size_t end;    /* of the question, in the message */
    bool extended; /* it has an EDNS record */
} Question;

typedef struct {
    char bytes[DNS_HEADER_SIZE + DNS_LONGEST_NAME + 32];
    size_t length;
} Failure;

static inline uint16_t dns_number(const char *bytes)
{
    return (uint16_t)((uint8_t)bytes[0] << 8 | (uint8_t)bytes[1]);
}

/* Whether the message begins as an ordinary query does, with one question. */
bool dns_header_asks(Slice message);

/* False unless it is such a query, and whole. */
bool question_read(Slice message, Question *question);

/* Points into the question. */
Call question_to_call(const Question *question);

/* The response to `message` that has that code, and no records. */
Failure question_fail(const Question *question, Slice message, int code);
