#include "injector/intercept/dns/message.h"

#define LONGEST_LABEL 63
#define TYPE_AND_CLASS 4

/* Offsets in the header, and the bits of its flags. */
enum { AT_FLAGS = 2, AT_QUESTIONS = 4, AT_ANSWERS = 6, AT_ADDITIONALS = 10 };
enum { IS_RESPONSE = 0x8000, OPCODE = 0x7800, RECURSION_DESIRED = 0x100 };
enum { RECURSION_AVAILABLE = 0x80, CHECKING_DISABLED = 0x10 };

/* The root's name, the type OPT, room for 1232 bytes, and no options. */
#define EDNS_RECORD "\0\0\x29\x04\xd0\0\0\0\0\0\0"
#define EDNS_START 3

bool dns_header_asks(Slice message)
{
    return message.length >= DNS_HEADER_SIZE &&
           !(dns_number(message.text + AT_FLAGS) & (IS_RESPONSE | OPCODE)) &&
           dns_number(message.text + AT_QUESTIONS) == 1 &&
           dns_number(message.text + AT_ANSWERS) == 0;
}

/* The first name of a message has nothing to point back to, so it is never compressed. */
bool question_read(Slice message, Question *question)
{
    if (!dns_header_asks(message))
        return false;
    size_t at = DNS_HEADER_SIZE, length = 0;
    for (size_t label = 0; at < message.length && (label = (uint8_t)message.text[at]);
         at += label) {
        at++;
        if (label > LONGEST_LABEL || at + label > message.length ||
            at + label - DNS_HEADER_SIZE >= DNS_LONGEST_NAME)
            return false;
        if (length > 0)
            question->name[length++] = '.';
        memcpy(question->name + length, message.text + at, label);
        length += label;
    }
    question->name_length = length;
    question->end = at + 1 + TYPE_AND_CLASS;
    if (question->end > message.length)
        return false;
    question->extended =
        slice_starts(slice_from(message, question->end), (Slice){EDNS_RECORD, EDNS_START});
    return true;
}

Call question_to_call(const Question *question)
{
    return (Call){SUBJECT_DNS, .host = {question->name, question->name_length}};
}

/* A resolver that gets no EDNS record back may stop using EDNS, for long after the fault. */
Failure question_fail(const Question *question, Slice message, int code)
{
    Failure failure = {.length = question->end};
    memcpy(failure.bytes, message.text, question->end);
    unsigned flags = dns_number(message.text + AT_FLAGS) & (RECURSION_DESIRED | CHECKING_DISABLED);
    uint16_t wire = g_htons((uint16_t)(flags | IS_RESPONSE | RECURSION_AVAILABLE | (unsigned)code));
    memcpy(failure.bytes + AT_FLAGS, &wire, sizeof wire);
    memset(failure.bytes + AT_ANSWERS, 0, DNS_HEADER_SIZE - AT_ANSWERS);
    if (question->extended) {
        failure.bytes[AT_ADDITIONALS + 1] = 1;
        memcpy(failure.bytes + failure.length, EDNS_RECORD, sizeof EDNS_RECORD - 1);
        failure.length += sizeof EDNS_RECORD - 1;
    }
    return failure;
}
