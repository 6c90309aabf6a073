#include "injector/intercept/http/head.h"

typedef struct {
    Reader *reader;
    Head *head;
    bool bodiless;
    const char *checked; /* the body's framing, up to here */
} Reading;

static int on_field(llhttp_t *parser, const char *at, size_t length)
{
    Head *head = ((Reading *)parser->data)->head;
    if (head && head->call.field_count == HEAD_FIELDS)
        return -1;
    if (head)
        head->fields[head->call.field_count++] = (HeaderField){{at, length}, SLICE("")};
    return 0;
}

static int on_value(llhttp_t *parser, const char *at, size_t length)
{
    Head *head = ((Reading *)parser->data)->head;
    while (length > 0 && (at[length - 1] == ' ' || at[length - 1] == '\t'))
        length--;
    if (head && head->call.field_count > 0)
        head->fields[head->call.field_count - 1].value = (Slice){at, length};
    return 0;
}

/* llhttp takes such a header for absent, and the other side may not. */
static bool head_has_empty_framing(const Head *head)
{
    for (const HeaderField *field = head->fields; field < head->fields + head->call.field_count;
         field++)
        if (field->value.length == 0 && (slice_is(field->name, SLICE("transfer-encoding")) ||
                                         slice_is(field->name, SLICE("content-length"))))
            return true;
    return false;
}

static int on_head(llhttp_t *parser)
{
    const Reading *reading = parser->data;
    int status = parser->status_code;
    bool bodiless = reading->bodiless || status / 100 == 1 || status == 204 || status == 304;
    if ((parser->http_minor == 0 && (parser->flags & F_TRANSFER_ENCODING)) ||
        head_has_empty_framing(reading->head))
        return -1;
    parser->flags |= bodiless ? F_SKIPBODY : 0;
    reading->head->keeps_alive = llhttp_should_keep_alive(parser);
    reading->head->upgrades = parser->flags & F_UPGRADE;
    return bodiless;
}

/* Neither folded nor a header with no name. */
static bool line_may_start_with(char byte)
{
    return byte != ' ' && byte != '\t' && byte != ':';
}

/* Outside data, lines are as strict as in a head, and extensions and trailers have a limit. */
static bool framing_check(Reading *reading, const char *end)
{
    Reader *reader = reading->reader;
    for (; reading->checked < end; reading->checked++) {
        char byte = *reading->checked;
        if ((reader->last == '\r') != (byte == '\n') ||
            (reader->last == '\n' && !line_may_start_with(byte)) || ++reader->framing > HEAD_BYTES)
            return false;
        reader->last = byte;
    }
    return true;
}

static int on_body(llhttp_t *parser, const char *at, size_t length)
{
    Reading *reading = parser->data;
    if (!framing_check(reading, at))
        return -1;
    reading->checked = at + length;
    reading->reader->framing = 0;
    return 0;
}

static int on_end(llhttp_t *parser)
{
    ((Reading *)parser->data)->reader->complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {.on_header_field = on_field,
                                            .on_header_value = on_value,
                                            .on_headers_complete = on_head,
                                            .on_body = on_body,
                                            .on_message_complete = on_end};

/* Finds the head's end. Every line must end with CRLF and hold no other CR, and none may be folded.
 */
static ReadResult reader_scan(Reader *reader, Slice input, size_t *length)
{
    const char *limit = input.text + MIN(input.length, HEAD_BYTES);
    for (const char *line = input.text + reader->scanned, *end = NULL;
         (end = memchr(line, '\n', (size_t)(limit - line))); line = end + 1) {
        if (end == line || memchr(line, '\r', (size_t)(end - line)) != end - 1 ||
            !line_may_start_with(*line))
            return READ_MALFORMED;
        reader->scanned = (size_t)(end + 1 - input.text);
        if (end == line + 1) {
            *length = reader->scanned;
            return READ_DONE;
        }
    }
    return input.length < HEAD_BYTES ? READ_MORE : READ_TOO_LARGE;
}

/* `start` is read before `rest`. */
static ReadResult reader_parse(Reading reading, llhttp_type_t type, Slice start, Slice rest)
{
    Reader *reader = reading.reader;
    *reader = (Reader){0};
    reading.head->call.fields = reading.head->fields;
    reading.head->call.field_count = 0;
    llhttp_init(&reader->parser, type, &callbacks);
    reader->parser.data = &reading;
    llhttp_errno_t result = llhttp_execute(&reader->parser, start.text, start.length);
    if (result == HPE_OK)
        result = llhttp_execute(&reader->parser, rest.text, rest.length);
    reader->parser.data = NULL;
    if (result == HPE_OK || result == HPE_PAUSED)
        return READ_DONE;
    return reading.head->call.field_count == HEAD_FIELDS ? READ_TOO_LARGE : READ_MALFORMED;
}

/* Takes a word and the space after it off the line, or returns nothing. */
static Slice line_take_word(Slice *line)
{
    size_t length = 0;
    while ((unsigned char)line->text[length] > ' ' && line->text[length] != '\x7f')
        length++;
    if (line->text[length] != ' ')
        return SLICE("");
    Slice word = {line->text, length};
    *line = slice_from(*line, length + 1);
    return word;
}

/* A request to a proxy names its host in place of the header. */
static void call_split_url(Call *call)
{
    const char *scheme = memmem(call->path.text, call->path.length, "://", 3);
    if (*call->path.text == '/' || !scheme)
        return;
    Slice rest = slice_from(call->path, (size_t)(scheme + 3 - call->path.text));
    call->host = (Slice){rest.text, strcspn(rest.text, "/? ")};
    call->path = call->host.length < rest.length ? slice_from(rest, call->host.length) : SLICE("/");
}

static bool head_read_fields(Head *head)
{
    unsigned hosts = 0;
    head->continues = false;
    head->call.host = SLICE("");
    for (const HeaderField *field = head->fields; field < head->fields + head->call.field_count;
         field++) {
        if (slice_is(field->name, SLICE("host"))) {
            head->call.host = field->value;
            hosts++;
        }
        head->continues |=
            slice_is(field->name, SLICE("expect")) && slice_is(field->value, SLICE("100-continue"));
    }
    call_split_url(&head->call);
    return hosts <= 1;
}

/* llhttp knows a fixed set of methods, and takes only ASCII in a URL, though servers take more. So
 * it is shown a stand-in for both. */
ReadResult reader_take_request(Reader *reader, Slice input, Head *head)
{
    ReadResult result = reader_scan(reader, input, &head->length);
    if (result != READ_DONE)
        return result;
    Slice rest = {input.text, head->length};
    Call *call = &head->call;
    call->subject = SUBJECT_HTTP;
    call->method = line_take_word(&rest);
    call->path = line_take_word(&rest);
    if (call->method.length == 0 || call->path.length == 0 || !slice_starts(rest, SLICE("HTTP/1.")))
        return READ_MALFORMED;
    result =
        reader_parse((Reading){reader, head, false, NULL}, HTTP_REQUEST, SLICE("PUT / "), rest);
    return result == READ_DONE && !head_read_fields(head) ? READ_MALFORMED : result;
}

ReadResult reader_take_response(Reader *reader, Slice input, llhttp_method_t method, Head *head)
{
    ReadResult result = reader_scan(reader, input, &head->length);
    if (result != READ_DONE)
        return result;
    bool tunnel = method == HTTP_CONNECT && head->length > strlen("HTTP/1.1 2") &&
                  input.text[strlen("HTTP/1.1 ")] == '2';
    result = reader_parse((Reading){reader, head, tunnel || method == HTTP_HEAD, NULL},
                          HTTP_RESPONSE, SLICE(""), (Slice){input.text, head->length});
    head->status = reader->parser.status_code;
    head->upgrades = tunnel || head->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    return result == READ_DONE && head->status < HTTP_STATUS_CONTINUE ? READ_MALFORMED : result;
}

ReadResult reader_take_body(Reader *reader, Slice input, size_t *length)
{
    *length = 0;
    if (reader->complete || input.length == 0)
        return reader->complete ? READ_DONE : READ_MORE;
    Reading reading = {reader, .checked = input.text};
    reader->parser.data = &reading;
    llhttp_errno_t result = llhttp_execute(&reader->parser, input.text, input.length);
    reader->parser.data = NULL;
    if (result != HPE_OK && result != HPE_PAUSED)
        return READ_MALFORMED;
    const char *end =
        result == HPE_OK ? input.text + input.length : llhttp_get_error_pos(&reader->parser);
    if (!framing_check(&reading, end))
        return READ_MALFORMED;
    *length = (size_t)(end - input.text);
    return reader->complete ? READ_DONE : READ_MORE;
}
