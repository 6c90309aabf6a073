#include "injector/calls/secrecy.h"

/* A sealed Finished message, with SHA-256 and with SHA-384. */
#define SHORT_FINISHED 53
#define LONG_FINISHED 69

#define SHORTEST_TICKET 50

/* How long a server may take over its tickets, beyond the time that the handshake took. */
#define TICKET_PATIENCE (100 * MILLISECOND)

static bool secrecy_send_record(Secrecy *secrecy, unsigned type, unsigned length, Instant at)
{
    if (type == RECORD_CLIENT_HELLO)
        *secrecy = (Secrecy){SECRECY_HELLO, .greeted = at};
    secrecy->legacy |= type == RECORD_HANDSHAKE;
    if (type != RECORD_DATA)
        return false;
    if (secrecy->stage != SECRECY_HELLO)
        return true;
    if (secrecy->legacy) {
        secrecy->stage = SECRECY_SETTLED;
        return true;
    }
    if (length == SHORT_FINISHED || length == LONG_FINISHED || secrecy->finished)
        secrecy->stage = SECRECY_TICKETS;
    bool asks = secrecy->finished != 0;
    if (secrecy->stage == SECRECY_TICKETS && !asks)
        secrecy->finished = at;
    return asks;
}

bool secrecy_send(Secrecy *secrecy, const struct sighting *sighting)
{
    bool asks = !sighting->records[0].type && secrecy->stage != SECRECY_HELLO;
    for (int index = 0; index < SIGHTING_RECORDS && sighting->records[index].type; index++)
        asks |= secrecy_send_record(secrecy, sighting->records[index].type,
                                    sighting->records[index].length, (Instant)sighting->at);

    /* A client's certificate and its Finished may share a record, which ends the flight. */
    if (secrecy->stage == SECRECY_HELLO && !secrecy->legacy && !secrecy->finished &&
        (sighting->records[0].type == RECORD_DATA || sighting->records[1].type == RECORD_DATA))
        secrecy->finished = (Instant)sighting->at;

    /* A client that asks again has had its answer, so the next is no twin of a ticket. */
    if (asks && secrecy->asked && secrecy->ticket)
        secrecy->stage = SECRECY_SETTLED;
    secrecy->asked |= asks && !secrecy->ticket;
    return asks;
}

/* Tickets come promptly, and most servers that send them apart send two of one length. */
static Reply secrecy_receive_data(Secrecy *secrecy, unsigned length, Instant at)
{
    if (secrecy->stage != SECRECY_TICKETS)
        return secrecy->stage == SECRECY_SETTLED ? REPLY_ANSWER : REPLY_NONE;
    Duration patience = secrecy->finished - secrecy->greeted + TICKET_PATIENCE;
    bool prompt = at - secrecy->finished < patience;
    if (prompt && !secrecy->ticket && length >= SHORTEST_TICKET) {
        secrecy->ticket = length;
        return REPLY_DOUBTFUL;
    }
    secrecy->stage = SECRECY_SETTLED;
    return prompt && length == secrecy->ticket ? REPLY_TICKETS : REPLY_ANSWER;
}

Reply secrecy_receive(Secrecy *secrecy, const struct sighting *sighting)
{
    Reply reply =
        !sighting->records[0].type && secrecy->stage == SECRECY_SETTLED ? REPLY_ANSWER : REPLY_NONE;
    for (int index = 0; index < SIGHTING_RECORDS; index++)
        if (sighting->records[index].type == RECORD_DATA)
            reply = secrecy_receive_data(secrecy, sighting->records[index].length,
                                         (Instant)sighting->at);
    return reply;
}

bool secrecy_is_agreed(const Secrecy *secrecy, const struct sighting *sighting)
{
    for (int index = 0; index < SIGHTING_RECORDS; index++)
        if (sighting->records[index].type == RECORD_CIPHER_CHANGE)
            return secrecy->legacy;
    return false;
}
