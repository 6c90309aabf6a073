/* The input is a script, as stage.h describes, of HTTP/1 or HTTP/2. */
#include "tests/fuzz/stage.h"

static const char *const faults[] = {
    "fault: http.error, method: PUT, path: /a/*/z, host: '*.example', header: {x-user: 'a*'}",
    "fault: http.error, first: 2, reply_body: sorry, reply_headers: {Retry-After: 1}",
    "fault: http.delay, delay: 10m",
    "fault: http.delay, delay: 10m, at: response",
    "fault: http.delay, delay: 10m, at: body",
    "fault: http.lose, first: 1",
    "fault: http.duplicate",
    "fault: grpc.error, method: Get",
    "fault: http.error, status: 204, chance: 50%",
    NULL,
};

/* Bytes that nothing strikes pass as they came, but for blank lines before a request. */
static void check_passed(const GString *sent, const GString *delivered)
{
    for (size_t from = 0, to = 0; to < delivered->len; from++) {
        g_assert_cmpuint(from, <, sent->len);
        if (sent->str[from] == delivered->str[to])
            to++;
        else
            g_assert_true(sent->str[from] == '\r' || sent->str[from] == '\n');
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_auto(Transcript) transcript = stage_play(faults, (Input){(const char *)data, size});
    if (!transcript.struck && !transcript_is_http2(&transcript))
        check_passed(transcript.sent, transcript.delivered);
    return 0;
}
