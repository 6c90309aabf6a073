#include "injector/intercept/http/reply.h"

#include <llhttp.h>

#include "common/http.h"

#define CLOSING "Connection: close\r\n"

static bool status_has_body(int64_t status)
{
    return status != HTTP_STATUS_NO_CONTENT && status != HTTP_STATUS_NOT_MODIFIED;
}

Slice reply_body(const HttpReply *reply)
{
    return reply->body && status_has_body(reply->status) ? slice_of(reply->body) : SLICE("");
}

/* llhttp_status_name aborts on a status that it does not know. */
static const char *status_name(int64_t status)
{
#define STATUS_CASE(number, name, text)                                                            \
    case number:                                                                                   \
        return #text;
    switch (status) {
        HTTP_STATUS_MAP(STATUS_CASE)
    default:
        return "ERROR";
    }
}

/* From SERVICE_UNAVAILABLE to Service Unavailable. */
static void status_line_write(Leg *leg, int64_t status)
{
    char line[64];
    int start = g_snprintf(line, sizeof line, "HTTP/1.1 %d ", (int)status), end = start;
    for (const char *letter = status_name(status); *letter; letter++, end++) {
        bool initial = line[end - 1] == ' ' || status == HTTP_STATUS_OK;
        line[end] = (char)(*letter == '_' ? ' ' : initial ? *letter : g_ascii_tolower(*letter));
    }
    leg_write(leg, (Slice){line, (size_t)end});
}

void reply_write(Leg *leg, const HttpReply *reply, bool head_only, bool closes)
{
    status_line_write(leg, reply->status);
    ARRAY_FOREACH (const Header, header, reply->headers) {
        leg_write(leg, SLICE("\r\n"));
        leg_write(leg, slice_of(header->name));
        leg_write(leg, SLICE(": "));
        leg_write(leg, slice_of(header->value));
    }
    Slice body = reply_body(reply);
    char length[48] = "";
    if (status_has_body(reply->status))
        g_snprintf(length, sizeof length, "\r\nContent-Length: %zu", body.length);
    leg_write(leg, slice_of(length));
    leg_write(leg,
              closes ? SLICE("\r\n" CLOSING "\r\n") : SLICE("\r\nConnection: keep-alive\r\n\r\n"));
    if (!head_only)
        leg_write(leg, body);
}

static bool line_is_field(Slice line, Slice name)
{
    return line.length >= name.length && slice_is((Slice){line.text, name.length}, name);
}

void head_write_closing(Leg *leg, Slice head)
{
    while (head.length > strlen("\r\n")) {
        const char *end = memchr(head.text, '\n', head.length);
        Slice line = {head.text, (size_t)(end + 1 - head.text)};
        if (!line_is_field(line, SLICE("connection:")) &&
            !line_is_field(line, SLICE("keep-alive:")))
            leg_write(leg, line);
        head = slice_from(head, line.length);
    }
    leg_write(leg, SLICE(CLOSING "\r\n"));
}
