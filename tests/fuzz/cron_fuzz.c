/* The input is a cron line. */
#include "controller/schedule/cron.h"
#include "tests/fuzz/fuzz.h"

static void check_next(const Cron *cron, int64_t after)
{
    int64_t next = cron_next(cron, after);
    g_assert_true(next != NEVER && next > after && next % 60 == 0);
    struct tm date;
    g_assert_nonnull(gmtime_r(&(time_t){next}, &date));
    const int values[CRON_FIELDS] = {date.tm_min, date.tm_hour, date.tm_mday, date.tm_mon + 1,
                                     date.tm_wday};
    bool fits[CRON_FIELDS];
    for (int field = 0; field < CRON_FIELDS; field++)
        fits[field] = cron->allowed[field] >> values[field] & 1;
    g_assert_true(fits[CRON_MINUTE] && fits[CRON_HOUR] && fits[CRON_MONTH]);
    g_assert_cmpint(fits[CRON_DAY] + fits[CRON_WEEKDAY], >=, cron->either_day ? 1 : 2);
    g_assert_cmpint(cron_next(cron, after + (next - after) / 2), ==, next);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The text of a document is always UTF-8. */
    g_autofree char *text = g_utf8_make_valid((const char *)data, (gssize)size);
    g_autoptr(Node) node = node_new_scalar(text);
    g_autoptr(GError) error = NULL;
    Cron cron;
    bool parsed = cron_parse(&cron, node, &error);
    check_outcome(parsed, error);
    if (parsed)
        check_next(&cron, g_str_hash(text));
    return 0;
}
