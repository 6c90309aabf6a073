#include "controller/fmea/proposal.h"

#include <math.h>

#include "controller/history/trace.h"
#include "tests/unit/checks.h"

typedef struct {
    double from, success, p95; /* of the KPI, from that second until the fault ends */
    const char *broken;        /* the phase of a check that broke, or NULL */
    int severity, detection;
} Story;

/* A fault from 5 s to 45 s. The second probe always fails, but no condition names it. */
static Proposal story_propose(const Story *story)
{
    g_autoptr(json_t) run = json_pack(
        "{s[{ss}{ss}] s[{ss ss ss sf ss}] s{s[{sf sf}{ss sf sf}] s[{ss ss}]}}", "probes", "name",
        "web", "name", "other", "thresholds", "probe", "web", "metric", "errors", "operator", "<",
        "value", 0.01, "role", "steady", "result", "steps", "started", 2.0, "elapsed", 3.0, "fault",
        "net.delay", "started", 5.0, "elapsed", 40.0, "checks", "phase", story->broken ?: "step",
        "outcome", story->broken ? "broken" : "held");
    g_autoptr(GArray) points = g_array_new(false, false, sizeof(Point));
    for (int at = 1; at <= 50; at++) {
        bool hurt = at >= story->from && at <= 45;
        Point pair[] = {{0, at, {10, hurt ? story->success : 1, 0, hurt ? story->p95 : 0.005}},
                        {1, at, {10, at <= 5}}};
        g_array_append_vals(points, pair, 2);
    }
    return proposal_make(run, points, story->broken != NULL);
}

static void test_proposals_follow_the_rule(G_GNUC_UNUSED void **state)
{
    static const Story stories[] = {
        {6, 1, 0.005, NULL, 1, 0},        {6, 1, 0.02, NULL, 1, 0},
        {6, 1, 0.3, NULL, 6, 1},          {6, 0, 0.005, "step", 9, 1},
        {6, 0, 0.005, "recovery", 10, 1}, {18, 0, 0.005, "step", 8, 4},
        {8, 0.97, 0.005, NULL, 5, 2},     {6, 1, 0.005, "step", 5, 10},
        {6, 1, 0.005, "abort", 7, 5},     {6, NAN, NAN, NULL, 0, 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(stories); i++) {
        Proposal proposal = story_propose(&stories[i]);
        if (proposal.severity != stories[i].severity || proposal.detection != stories[i].detection)
            fail_msg("story %zu: S %d, D %d", i, proposal.severity, proposal.detection);
    }
    Proposal late = story_propose(&stories[5]);
    g_autofree char *text = proposal_describe(&late);
    assert_string_equal(text, "70% of successes lost, shown after 13.0s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_proposals_follow_the_rule)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
