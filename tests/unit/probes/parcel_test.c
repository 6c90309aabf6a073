/* A probe on its way to an agent. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "probes/http/credentials.h"
#include "probes/parcel.h"

static json_t *parcel_of(const char *keys)
{
    return json_pack("{so}", "keys", json_loads(keys, 0, NULL));
}

static void test_an_agent_reads_nothing_of_its_own(G_GNUC_UNUSED void **state)
{
    static const char *const keys[] = {
        "{\"http\": \"http://127.0.0.1/\", \"bearer\": {\"env\": \"PATH\"}}",
        "{\"metrics\": \"http://127.0.0.1/\", \"query\": \"up\", "
        "\"headers\": {\"A\": {\"file\": \"token\"}}}",
        "{\"prometheus\": \"http://127.0.0.1/\", \"query\": \"up\", "
        "\"basic\": {\"user\": \"a\", \"password\": {\"env\": \"PATH\"}}}",
        "{\"grpc\": \"127.0.0.1:1\", \"tls\": true, \"cert\": \"own.pem\"}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autoptr(json_t) parcel = parcel_of(keys[i]);
        g_autoptr(GError) error = NULL;
        assert_null(probe_unpack(parcel, &error));
        assert_int_equal(error->code, ERROR_REFUSED);
    }
}

static void test_credentials_and_marks_come_from_the_controller(G_GNUC_UNUSED void **state)
{
    static const char pem[] = "-----BEGIN CERTIFICATE-----\n";
    g_autofree char *path = NULL;
    auto_fd fd = g_file_open_tmp(NULL, &path, NULL);
    assert_true(write(fd, pem, strlen(pem)) > 0);
    g_autoptr(json_t) written =
        parcel_of("{\"http\": \"https://127.0.0.1/\", \"bearer\": {\"env\": \"PARCEL_TOKEN\"}}");
    json_object_set_new(json_object_get(written, "keys"), "ca", json_string(path));
    g_autoptr(ProbeSpec) here = probe_peek(written, NULL);
    g_autoptr(GRegex) stale = g_regex_new("stale", 0, 0, NULL);
    probe_spec_add_mark(here, stale, NULL);
    probe_spec_add_mark(here, NULL, stale);
    g_setenv("PARCEL_TOKEN", "the controller's", true);
    g_autoptr(json_t) parcel = probe_pack(here, true, NULL);
    g_setenv("PARCEL_TOKEN", "the agent's", true);
    unlink(path);

    g_autoptr(ProbeSpec) there = probe_unpack(parcel, NULL);
    g_autoptr(Credentials) credentials = credentials_read(there->settings, NULL);
    assert_non_null(credentials);
    assert_string_equal(credentials->values->pdata[0], "the controller's");
    assert_int_equal(there->marks->len, 2);
    assert_int_equal(probe_spec_add_mark(there, NULL, stale), 2);
}

static void test_a_report_that_cannot_be_read_is_missing(G_GNUC_UNUSED void **state)
{
    g_autoptr(json_t) event = sample_pack(&(Sample){.start = 5, .end = 12, .marks = 1U << 31});
    assert_int_equal(sample_unpack(event, 100).end, 107);
    assert_int_equal(sample_unpack(event, 100).marks, 1U << 31);
    assert_int_equal(sample_unpack(event, 100).outcome, SAMPLE_OK);
    json_array_set_new(event, 1, json_integer(-1));
    assert_int_equal(sample_unpack(event, 100).outcome, SAMPLE_MISSING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_agent_reads_nothing_of_its_own),
        cmocka_unit_test(test_credentials_and_marks_come_from_the_controller),
        cmocka_unit_test(test_a_report_that_cannot_be_read_is_missing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
