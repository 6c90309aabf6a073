/* The input is a script, as stage.h describes, of DNS over TCP and UDP. */
#include "injector/intercept/dns/message.h"
#include "tests/fuzz/stage.h"

static const char *const faults[] = {
    "fault: dns.error, names: ['*.gone.example', db], error: nxdomain",
    "fault: dns.error, first: 2",
    "fault: dns.error, error: timeout, chance: 50%",
    "fault: dns.delay, delay: 10m",
    "fault: dns.delay, delay: 10m, names: 'a*'",
    NULL,
};

/* A failure is a response, with the query's id and its very question. */
static void check_failure(Input bytes)
{
    /* In a block of its own size, so that a read past its end is seen. */
    g_autofree char *copy = g_memdup2(bytes.at, bytes.length);
    Slice message = {copy, bytes.length};
    Question asked, echoed;
    if (!question_read(message, &asked))
        return;
    Failure failure = question_fail(&asked, message, 2);
    Slice response = {failure.bytes, failure.length};
    g_assert_true(dns_number(response.text) == dns_number(message.text));
    g_assert_false(dns_header_asks(response));
    failure.bytes[2] &= 0x7f;
    g_assert_true(question_read(response, &echoed) && echoed.extended == asked.extended);
    g_assert_cmpmem(echoed.name, echoed.name_length, asked.name, asked.name_length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Input script = {(const char *)data, size};
    g_auto(Transcript) transcript = stage_play(faults, script);
    if (!transcript_is_http2(&transcript))
        g_assert_cmpuint(transcript.delivered->len, <=, transcript.sent->len);
    input_take_byte(&script);
    while (script.length > 0) {
        Input move = input_take_until(&script, "~~");
        if (input_take_byte(&move) == 'u')
            check_failure(input_take_until(&move, "=>"));
    }
    return 0;
}
