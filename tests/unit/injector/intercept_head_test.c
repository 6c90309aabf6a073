#include "lab.h"

#include "injector/intercept/http/head.h"

#define CHUNKED "POST /a HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"

static const char *const messages[] = {
    "GET /a?b HTTP/1.1\r\nHost: shop.test\r\nEmpty:\r\n\r\n",
    "PURGE http://shop.test/a HTTP/1.0\r\nContent-Length: 6\r\n\r\n\r\n\r\nab",
    (CHUNKED "3;a=b\r\n \n\r\r\n0A\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n"),
    "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nab",
    "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n",
    "HTTP/1.1 304 Not Modified\r\nContent-Length: 2\r\n\r\n",
};

typedef struct {
    ReadResult result;
    size_t length; /* of the message, if it is done */
} Verdict;

/* The text comes in pieces of random sizes, or without `random` all at once. Each look is at a copy
 * of the exact size, as the input moves between reads. */
static Verdict read_message(const GString *text, GRand *random)
{
    Reader reader = {0};
    g_autofree Head *head = g_new(Head, 1);
    ReadResult result = READ_MORE;
    bool in_body = false;
    size_t taken = 0;
    for (size_t come = 0; come < text->len && result == READ_MORE;) {
        come += random ? (size_t)g_rand_int_range(random, 1, 9) : text->len;
        come = MIN(come, text->len);
        g_autofree char *copy = g_memdup2(text->str + taken, come - taken);
        Slice input = {copy, come - taken};
        if (!in_body) {
            result = g_str_has_prefix(text->str, "HTTP/")
                         ? reader_take_response(&reader, input, HTTP_GET, head)
                         : reader_take_request(&reader, input, head);
            if (result != READ_DONE)
                continue;
            in_body = true;
            taken = head->length;
            input = slice_from(input, taken);
        }
        size_t length = 0;
        result = reader_take_body(&reader, input, &length);
        taken += length;
    }
    return (Verdict){result, result == READ_DONE ? taken : 0};
}

static void a_message_ends_at_its_end_however_it_is_split(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t round = 0; round < 3000; round++) {
        const char *message = messages[round % G_N_ELEMENTS(messages)];
        g_autoptr(GString) text = g_string_append(g_string_new(message), messages[0]);
        Verdict verdict = read_message(text, random);
        assert_int_equal(verdict.result, READ_DONE);
        assert_int_equal(verdict.length, strlen(message));
    }
}

static void text_mutate(GString *text, GRand *random)
{
    static const char bytes[] = "\r\n\r\n \t:;,01aF\"\x7f\xff";
    int at = g_rand_int_range(random, 0, (int)text->len);
    if (g_rand_boolean(random))
        g_string_erase(text, at, 1);
    if (g_rand_boolean(random))
        g_string_insert_c(text, at, bytes[g_rand_int_range(random, 0, sizeof bytes)]);
}

static void a_damaged_message_is_judged_alike_however_it_is_split(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    unsigned results[READ_TOO_LARGE + 1] = {0};
    for (size_t round = 0; round < 60000; round++) {
        g_autoptr(GString) text = g_string_new(messages[round % G_N_ELEMENTS(messages)]);
        for (int count = g_rand_int_range(random, 1, 4); count > 0; count--)
            text_mutate(text, random);
        Verdict whole = read_message(text, NULL), split = read_message(text, random);
        if (whole.result != split.result || whole.length != split.length)
            fail_msg("%s", g_strescape(text->str, NULL));
        results[whole.result]++;
    }
    assert_true(results[READ_DONE] > 1000 && results[READ_MALFORMED] > 1000);
}

static void chunk_extensions_and_trailers_have_a_limit(G_GNUC_UNUSED void **state)
{
    g_autofree char *filler = g_strnfill(HEAD_BYTES, 'a');
    const char *const starts[] = {CHUNKED "1;", CHUNKED "0\r\nSum: "};
    for (size_t index = 0; index < G_N_ELEMENTS(starts); index++) {
        g_autoptr(GString) text = g_string_append(g_string_new(starts[index]), filler);
        assert_int_equal(read_message(text, NULL).result, READ_MALFORMED);
        g_string_truncate(text, HEAD_BYTES);
        assert_int_equal(read_message(text, NULL).result, READ_MORE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_message_ends_at_its_end_however_it_is_split),
        cmocka_unit_test(a_damaged_message_is_judged_alike_however_it_is_split),
        cmocka_unit_test(chunk_extensions_and_trailers_have_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
