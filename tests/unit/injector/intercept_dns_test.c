#include "lab.h"

#include "injector/intercept/dns/message.h"

#define HEADER "\x12\x34\x01\x20\0\1\0\0\0\0\0\1"
#define QUESTION "\2Db\4test\0\0\1\0\1"
#define QUERY HEADER QUESTION "\0\0\x29\x10\0\0\0\0\0\0\0"

static void a_failure_repeats_the_question_and_keeps_edns(G_GNUC_UNUSED void **state)
{
    static const char expected[] =
        "\x12\x34\x81\x83\0\1\0\0\0\0\0\1" QUESTION "\0\0\x29\x04\xd0\0\0\0\0\0\0";
    Question question;
    assert_true(question_read(SLICE(QUERY), &question));
    assert_int_equal(question.name_length, strlen("Db.test"));
    assert_memory_equal(question.name, "Db.test", question.name_length);
    Failure failure = question_fail(&question, SLICE(QUERY), 3);
    assert_int_equal(failure.length, sizeof expected - 1);
    assert_memory_equal(failure.bytes, expected, failure.length);
    assert_false(question_read((Slice){failure.bytes, failure.length}, &question));
}

/* Its name takes `size` bytes on the wire. */
static GString *query_with_name_of(size_t size)
{
    GString *query = g_string_new_len(HEADER, DNS_HEADER_SIZE);
    for (size_t left = size - 1, label = 0; left > 1; left -= label + 1) {
        label = MIN(left - 1, 63);
        g_string_append_printf(query, "%c%*s", (int)label, (int)label, "");
    }
    return g_string_append_len(query, "\0\0\1\0\1", 5);
}

static void a_name_has_at_most_255_bytes(G_GNUC_UNUSED void **state)
{
    for (size_t size = 254; size <= 256; size++) {
        g_autoptr(GString) query = query_with_name_of(size);
        Question question;
        assert_int_equal(question_read((Slice){query->str, query->len}, &question), size <= 255);
    }
}

/* The message has memory of its very size, so that a sanitizer sees any read past its end. */
static bool mutant_is_read(const GString *original, GRand *random)
{
    size_t cut = g_rand_boolean(random) ? 0 : g_rand_int(random) % original->len;
    size_t length = original->len - cut;
    g_autofree char *bytes = g_memdup2(original->str, length);
    for (int edits = g_rand_int_range(random, 0, 4); edits > 0; edits--)
        bytes[g_rand_int(random) % length] = (char)g_rand_int(random);
    Question question;
    if (!question_read((Slice){bytes, length}, &question))
        return false;
    assert_in_range(question.end, DNS_HEADER_SIZE + 5, length);
    assert_in_range(question.name_length, 0, DNS_LONGEST_NAME - 2);
    Failure failure = question_fail(&question, (Slice){bytes, length}, 2);
    assert_in_range(failure.length, question.end, sizeof failure.bytes);
    assert_memory_equal(failure.bytes, bytes, 2);
    assert_memory_equal(failure.bytes + DNS_HEADER_SIZE, bytes + DNS_HEADER_SIZE,
                        question.end - DNS_HEADER_SIZE);
    return true;
}

static void mutated_queries_are_read_within_bounds_or_not_at_all(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(53);
    g_autoptr(GString) usual = g_string_new_len(QUERY, sizeof QUERY - 1);
    g_autoptr(GString) longest = query_with_name_of(DNS_LONGEST_NAME);
    unsigned read = 0;
    for (int round = 0; round < 100000; round++)
        read += mutant_is_read(round % 2 ? usual : longest, random);
    assert_in_range(read, 10000, 90000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failure_repeats_the_question_and_keeps_edns),
        cmocka_unit_test(a_name_has_at_most_255_bytes),
        cmocka_unit_test(mutated_queries_are_read_within_bounds_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
