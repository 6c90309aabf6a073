#include "common/bus/envelope.h"

#include <inttypes.h>
#include <sys/random.h>

#include "common/membership.h"

#define ENVELOPE_VERSION 1

/* In network byte order. */
typedef struct __attribute__((packed)) {
    uint8_t version, kind;
    uint64_t session, line, nonce, number, token;
} Header;

GBytes *envelope_pack(const Envelope *envelope)
{
    Header header = {
        .version = ENVELOPE_VERSION,
        .kind = envelope->kind,
        .session = GUINT64_TO_BE(envelope->address.session),
        .line = GUINT64_TO_BE(envelope->address.line),
        .nonce = GUINT64_TO_BE(envelope->nonce),
        .number = GUINT64_TO_BE(envelope->number),
        .token = GUINT64_TO_BE(envelope->token),
    };
    GByteArray *bytes = g_byte_array_sized_new(sizeof header + envelope->length);
    g_byte_array_append(bytes, (const guint8 *)&header, sizeof header);
    g_byte_array_append(bytes, (const guint8 *)envelope->body, envelope->length);
    return g_byte_array_free_to_bytes(bytes);
}

bool envelope_unpack(GBytes *bytes, Envelope *envelope)
{
    size_t size = 0;
    const Header *header = g_bytes_get_data(bytes, &size);
    if (size < sizeof *header || size - sizeof *header > ENVELOPE_MAX_BODY ||
        header->version != ENVELOPE_VERSION ||
        (header->kind != ENVELOPE_KNOCK && header->kind != ENVELOPE_DATA &&
         header->kind != ENVELOPE_END))
        return false;
    *envelope = (Envelope){
        .kind = header->kind,
        .address = {GUINT64_FROM_BE(header->session), GUINT64_FROM_BE(header->line)},
        .nonce = GUINT64_FROM_BE(header->nonce),
        .number = GUINT64_FROM_BE(header->number),
        .token = GUINT64_FROM_BE(header->token),
        .body = (const char *)(header + 1),
        .length = size - sizeof *header,
    };
    return true;
}

char *return_subject(const char *token, ReturnAddress address)
{
    return g_strdup_printf(SUBJECT_FROM_HOST ".%" PRIx64 ".%" PRIx64, token, address.session,
                           address.line);
}

uint64_t nonce_draw(void)
{
    uint64_t nonce = 0;
    while (nonce == 0)
        if (getrandom(&nonce, sizeof nonce, 0) < 0 && errno != EINTR)
            g_error("cannot draw a random number: %s", g_strerror(errno));
    return nonce;
}

Tether tether_accept(ReturnAddress address, Instant now)
{
    return (Tether){.address = address, .nonce = nonce_draw(), .at_agent = true, .accepted = now};
}

/* An agent's token is the connection's age, which only that agent ever compares with a clock. */
static uint64_t tether_token(const Tether *tether, Instant now)
{
    return tether->at_agent ? (uint64_t)(now - tether->accepted) : tether->token;
}

GBytes *tether_wrap(Tether *tether, EnvelopeKind kind, const char *body, size_t length, Instant now)
{
    tether->idle_ticks = 0;
    return envelope_pack(&(Envelope){
        .kind = kind,
        .address = tether->address,
        .nonce = tether->nonce,
        .number = kind == ENVELOPE_KNOCK ? 0 : ++tether->sent,
        .token = tether_token(tether, now),
        .body = body,
        .length = length,
    });
}

static bool token_is_fresh(const Tether *tether, uint64_t token, Instant now)
{
    uint64_t current = tether_token(tether, now);
    return token <= current && current - token <= TOKEN_LIFE;
}

Receipt tether_receive(Tether *tether, const Envelope *envelope, Instant now)
{
    if (envelope->kind == ENVELOPE_KNOCK || (tether->nonce && envelope->nonce != tether->nonce))
        return RECEIPT_IGNORED;
    /* An agent that has forgotten the connection cannot number its answer. */
    if (envelope->kind == ENVELOPE_END && !tether->at_agent)
        return RECEIPT_TAKEN;
    /* Before the test of age, or a replay could end a healthy connection. */
    if (envelope->number <= tether->received || envelope->nonce == 0)
        return RECEIPT_IGNORED;
    if (envelope->number != tether->received + 1)
        return RECEIPT_GAP;
    if (tether->at_agent && !token_is_fresh(tether, envelope->token, now))
        return RECEIPT_LATE;
    tether->nonce = envelope->nonce;
    tether->token = envelope->token;
    tether->received++;
    tether->silent_ticks = 0;
    return RECEIPT_TAKEN;
}

TetherHealth tether_tick(Tether *tether)
{
    if (++tether->silent_ticks > (tether->nonce ? TETHER_SILENT_TICKS : TETHER_KNOCK_TICKS))
        return TETHER_DEAD;
    return tether->nonce && ++tether->idle_ticks >= TETHER_IDLE_TICKS ? TETHER_IDLE : TETHER_WELL;
}
