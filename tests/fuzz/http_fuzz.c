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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_auto(Transcript) transcript = stage_play(faults, (Input){(const char *)data, size});
    const GString *sent = transcript.sent, *delivered = transcript.delivered;
    /* Only HTTP/2 is written anew. Other bytes that nothing strikes pass as they came. */
    if (!transcript.struck && !g_str_has_prefix(sent->str, "PRI * HTTP/2.0"))
        g_assert_cmpmem(delivered->str, delivered->len, sent->str, MIN(sent->len, delivered->len));
    return 0;
}
