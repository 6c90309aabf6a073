/* Tells a connection's protocol from the client's first bytes. */
#include "injector/intercept/connection.h"

#include "injector/intercept/dns/message.h"

/* How long a client may pause in bytes that could yet become a known protocol: those that look like
 * an ordinary HTTP request, and any others. */
#define LIKELY_PATIENCE (2 * SECOND)
#define PATIENCE (50 * MILLISECOND)

#define LONGEST_METHOD 32

typedef enum { GUESS_NO, GUESS_MAYBE, GUESS_LIKELY, GUESS_YES } Guess;

static Guess guess_by_start(Slice bytes, Slice start)
{
    return slice_starts(bytes, start)   ? GUESS_YES
           : slice_starts(start, bytes) ? GUESS_LIKELY
                                        : GUESS_NO;
}

static bool bytes_look_like_request(Slice bytes)
{
    static const char *const starts[] = {"GET /",    "HEAD /",  "POST /",   "PUT /",
                                         "DELETE /", "PATCH /", "OPTIONS /"};
    for (size_t index = 0; index < G_N_ELEMENTS(starts); index++)
        if (guess_by_start(bytes, slice_of(starts[index])) != GUESS_NO)
            return true;
    return false;
}

/* A line of another protocol, such as a log, may quote a request. So after an unusual word, only a
 * target may come before the version. */
static bool line_is_request(Slice line, size_t word)
{
    const char *version = memmem(line.text, line.length, "HTTP/1.", strlen("HTTP/1."));
    if (!version)
        return false;
    unsigned spaces = 0;
    for (const char *at = line.text; at < version; at++)
        spaces += *at == ' ';
    return spaces == 2 || bytes_look_like_request((Slice){line.text, word});
}

/* By the first line, however malformed: that is for the dialect to refuse. */
static Guess guess_http1(Slice bytes)
{
    while (bytes.length && (*bytes.text == '\r' || *bytes.text == '\n'))
        bytes = slice_from(bytes, 1);
    size_t word = 0;
    while (
        word < MIN(bytes.length, LONGEST_METHOD) &&
        (g_ascii_isalpha(bytes.text[word]) || bytes.text[word] == '-' || bytes.text[word] == '_'))
        word++;
    if (word < bytes.length && (word == 0 || !g_ascii_isspace(bytes.text[word])))
        return GUESS_NO;
    const char *end = memchr(bytes.text, '\n', bytes.length);
    size_t line = end ? (size_t)(end - bytes.text) : bytes.length;
    if (line_is_request((Slice){bytes.text, line}, word))
        return GUESS_YES;
    if (end)
        return GUESS_NO;
    if (bytes.length == 0 || !bytes_look_like_request(bytes))
        return line < HEAD_BYTES ? GUESS_MAYBE : GUESS_NO;
    return line < HEAD_BYTES ? GUESS_LIKELY : GUESS_YES;
}

static Guess guess_http2(Slice bytes)
{
    return guess_by_start(bytes, SLICE("PRI * HTTP/2.0\r\n"));
}

static Guess guess_tls(Slice bytes)
{
    return guess_by_start(bytes, SLICE("\x16\x03"));
}

static Guess guess_dns(Slice bytes)
{
    if (bytes.length < DNS_LENGTH_SIZE + DNS_HEADER_SIZE)
        return GUESS_LIKELY;
    return dns_header_asks(slice_from(bytes, DNS_LENGTH_SIZE)) ? GUESS_YES : GUESS_NO;
}

static bool connection_wants_dns(const Connection *connection)
{
    PTR_ARRAY_FOREACH (const Tamper, tamper, connection->origin.tampers)
        if (tamper->methods->subject == SUBJECT_DNS)
            return true;
    return false;
}

/* Sets `*patience` if it cannot tell yet. */
static const Dialect *dialect_guess(const Connection *connection, Duration *patience)
{
    const struct {
        Guess (*guess)(Slice bytes);
        const Dialect *dialect;
        bool possible;
    } candidates[] = {
        {guess_http1, &http1_dialect, true},
        {guess_http2, &http2_dialect, true},
        {guess_tls, &tls_dialect, !connection->client.cipher},
        {guess_dns, &dns_dialect, connection_wants_dns(connection)},
    };
    Guess best = GUESS_NO;
    for (size_t index = 0; index < G_N_ELEMENTS(candidates); index++) {
        Guess guess = candidates[index].possible ? candidates[index].guess(connection->client.input)
                                                 : GUESS_NO;
        if (guess == GUESS_YES)
            return candidates[index].dialect;
        best = MAX(best, guess);
    }
    *patience = best == GUESS_LIKELY ? LIKELY_PATIENCE : best == GUESS_MAYBE ? PATIENCE : 0;
    return NULL;
}

/* An HTTP/2 server may send its settings before the client has spoken. */
static bool server_may_speak_http2(Slice bytes)
{
    return bytes.length >= 9 && bytes.text[0] == 0 &&
           slice_starts(slice_from(bytes, 3), SLICE("\4\0\0\0\0\0"));
}

static void sniffing_advance(Connection *connection)
{
    Leg *client = &connection->client, *server = &connection->server;
    Duration patience = LIKELY_PATIENCE;
    const Dialect *dialect = client->input.length ? dialect_guess(connection, &patience) : NULL;
    bool silent = client->input.length == 0 && server->input.length == 0;
    bool server_led = server->input.length > 0 && !server_may_speak_http2(server->input);
    if (dialect && !server_led) {
        connection_become(connection, dialect);
    } else if (silent) {
        leg_pass_end(client, server);
        leg_pass_end(server, client);
    } else if (server_led || client->ended || server->ended ||
               clock_now() >= connection->active + patience) {
        origin_tally(&connection->origin, TALLY_FOREIGN);
        connection_become(connection, &opaque_dialect);
    } else {
        timer_set(connection->alarm, connection->active + patience);
    }
}

static bool sniffing_is_between(const Connection *connection)
{
    return connection->client.input.length == 0;
}

const Dialect sniffing_dialect = {.advance = sniffing_advance, .is_between = sniffing_is_between};
