/* The live view and the verdict, drawn from made-up runs. */
#include <math.h>

#include "cli/terminal/live.h"
#include "cli/terminal/verdict.h"
#include "tests/unit/checks.h"

#define HOSTILE "決済\033]0;x\a\xc2\x9b\xff\r\n-with-a-very-long-name"

static Style terminal_of(int columns, bool unicode)
{
    return (Style){.terminal = true, .unicode = unicode, .columns = columns, .rows = 24};
}

static Result *result_make(const char *name)
{
    Result *result = result_new("r1", name);
    result_add_finding(result, VERDICT_FAILED, "An expectation broke.");
    result->recovery_time = 1200 * MILLISECOND;
    const StepResult step = {
        .name = g_strdup(name),
        .fault = "net.delay",
        .summary = g_strdup("net.delay on cgroup shop: delay 300ms"),
        .status = STEP_DONE,
        .matched = 50,
        .affected = 42,
        .hosts = step_hosts_new(),
    };
    const StepHost host = {.name = g_strdup("web-1"),
                           .affected = 42,
                           .counters = json_pack("{s:[s]}", "notes", "2 flows were spared")};
    g_array_append_val(step.hosts, host);
    g_array_append_val(result->steps, step);
    const CheckResult checks[] = {
        {g_strdup("site.p95 < 150ms"), "step", g_strdup(name), CHECK_BROKEN, UNIT_DURATION,
         .value = 302 * MILLISECOND},
        {g_strdup("site.success > 99%"), "recovery", NULL, CHECK_UNKNOWN, UNIT_SHARE, NAN,
         .note = g_strdup("too few samples")},
    };
    g_array_append_vals(result->checks, checks, G_N_ELEMENTS(checks));
    return result;
}

/* The frame after three fast snapshots, two slow ones and a failing one. */
static Page *live_page(Style style, const char *name)
{
    g_autoptr(Result) result = result_make(name);
    g_autoptr(GArray) probes = g_array_new(false, true, sizeof(ProbeFigures));
    g_array_set_size(probes, 1);
    Snapshot snapshot = {"r1",
                         name,
                         .phase = PHASE_STEPS,
                         .elapsed = 9 * SECOND,
                         .phase_elapsed = 5 * SECOND,
                         .phase_length = 20 * SECOND,
                         .probes = probes,
                         .steps = result->steps};
    g_autoptr(Live) live = live_new();
    Page *page = NULL;
    for (int i = 0; i < 6; i++) {
        snapshot.elapsed += SNAPSHOT_INTERVAL;
        double latency = i < 3 ? 1e6 : 3e8;
        g_array_index(probes, ProbeFigures, 0) =
            (ProbeFigures){name, 200, i < 5 ? 1 : 0.25, latency, latency, latency, .value = NAN};
        g_clear_pointer(&page, page_free);
        page = page_new(style);
        live_draw(live, &snapshot, page);
    }
    return page;
}

static void assert_harmless(const char *text, bool unicode)
{
    assert_true(unicode ? g_utf8_validate(text, -1, NULL) : g_str_is_ascii(text));
    for (; *text; text = g_utf8_next_char(text))
        assert_true(*text == '\n' || !g_unichar_iscntrl(g_utf8_get_char(text)));
}

static void test_live_view_shows_the_run(G_GNUC_UNUSED void **state)
{
    g_autoptr(Page) page = live_page(terminal_of(80, true), "site");
    const char *const parts[] = {"steps",     "━─",     "0:05 / 0:20", "▁▁▁██×",
                                 "p95 300ms", "ok 25%", "200/s",       "42 hits"};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        assert_contains(page->text->str, parts[i]);
}

static void test_live_view_fits_every_width(G_GNUC_UNUSED void **state)
{
    for (int columns = 1; columns < 200; columns++) {
        bool unicode = columns % 2;
        g_autoptr(Page) page = live_page(terminal_of(columns, unicode), HOSTILE);
        assert_harmless(page->text->str, unicode);
        g_auto(GStrv) lines = g_strsplit(page->text->str, "\n", -1);
        assert_int_equal(g_strv_length(lines), 5);
        for (char **line = lines; *line; line++)
            assert_true(page_measure(page, *line) < columns);
        if (columns >= 32)
            assert_contains(page->text->str, "p95 300ms");
    }
}

static void test_verdict_gives_every_figure_at_any_width(G_GNUC_UNUSED void **state)
{
    const Style styles[] = {{0}, terminal_of(80, true), terminal_of(40, false)};
    const char *const parts[] = {"failed: An expectation broke.",
                                 "300ms",
                                 "42 hits of 50 matched",
                                 "2 flows were spared",
                                 "302ms",
                                 "no data",
                                 "too few samples",
                                 "Time to recover: 1.2s"};
    g_autoptr(Result) result = result_make(HOSTILE);
    for (size_t i = 0; i < G_N_ELEMENTS(styles); i++) {
        g_autoptr(Page) page = page_new(styles[i]);
        verdict_draw(result, page);
        assert_harmless(page->text->str, styles[i].unicode || !styles[i].terminal);
        for (size_t j = 0; j < G_N_ELEMENTS(parts); j++)
            assert_contains(page->text->str, parts[j]);
    }
}

static void test_what_is_left_is_listed(G_GNUC_UNUSED void **state)
{
    g_autoptr(Result) result = result_make("site");
    result_add_left(result, "a tc filter on eth0");
    g_autoptr(Page) page = page_new((Style){0});
    verdict_draw(result, page);
    assert_contains(page->text->str, "tries again\n  a tc filter on eth0\n\nerror: ");
}

static void test_many_hosts_are_abridged(G_GNUC_UNUSED void **state)
{
    g_autoptr(Result) result = result_make("site");
    result->spreads = true;
    result->seed = 7;
    GArray *hosts = g_array_index(result->steps, StepResult, 0).hosts;
    for (int i = 2; i <= 5000; i++) {
        const StepHost host = {.name = g_strdup_printf("web-%d", i),
                               .affected = i != 4000,
                               .plan =
                                   json_pack("{s:s}", "means", i == 5000 ? "odd\033[2J" : "tcx")};
        g_array_append_val(hosts, host);
    }
    g_autoptr(Page) page = page_new((Style){0});
    verdict_draw(result, page);
    result->dry_run = true;
    verdict_draw(result, page);
    const char *const parts[] = {"hosts: web-1 (42 hits), web-2 (1 hit), ",
                                 "and 4988 more\n",
                                 "no hits on: web-4000\n",
                                 "web-13 and 4986 more\n",
                                 "on: web-5000\n",
                                 "means: odd",
                                 "--seed 7\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        assert_contains(page->text->str, parts[i]);
    assert_harmless(page->text->str, true);
    assert_in_range(page->text->len, 1, 2000);
}

static void test_paragraphs_wrap_between_words(G_GNUC_UNUSED void **state)
{
    g_autoptr(Page) page = page_new(terminal_of(12, true));
    page_add(page, TONE_PLAIN, "> ");
    page_paragraph(page, TONE_PLAIN, "one three 日本語 to /a/long/path/name end");
    assert_string_equal(page->text->str, "> one three\n  日本語 to\n  /a/long/path/name\n  end\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_live_view_shows_the_run),
        cmocka_unit_test(test_live_view_fits_every_width),
        cmocka_unit_test(test_verdict_gives_every_figure_at_any_width),
        cmocka_unit_test(test_what_is_left_is_listed),
        cmocka_unit_test(test_many_hosts_are_abridged),
        cmocka_unit_test(test_paragraphs_wrap_between_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
