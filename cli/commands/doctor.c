#include "cli/asking/digest_print.h"
#include "cli/output.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"
#include "controller/fleet/orders/survey.h"
#include "injector/kinds.h"

#define GROUPS_MAX 5

static void doctor_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply, Page *page)
{
    const json_t *faults = json_object_get(reply, "faults"), *fault = NULL;
    size_t index = 0;
    int width = 0;
    json_array_foreach (faults, index, fault)
        width = MAX(width, page_measure(page, message_text(fault, "fault")));

    page_heading(page, TONE_STRONG, "Faults");
    const char *previous = "";
    json_array_foreach (faults, index, fault) {
        bool supported = json_is_true(json_object_get(fault, "supported"));
        const char *missing = message_text(fault, "missing");
        page_pad(page, 2);
        page_mark(page, supported ? MARK_GOOD : MARK_BAD);
        page_add(page, TONE_PLAIN, "%s", message_text(fault, "fault"));
        page_cell(page, width + 6);
        if (supported)
            page_paragraph(page, TONE_FAINT, "%s", message_text(fault, "means"));
        else
            page_paragraph(page, TONE_PLAIN, "unavailable: %s",
                           g_str_equal(missing, previous) ? "as above" : missing);
        previous = missing;
    }
    limits_draw(json_object_get(reply, "limits"), page);
}

/* With no agent to be had, every kind lacks the same thing. */
static json_t *reply_without_agent(const GError *refusal)
{
    json_t *faults = json_array();
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++)
        json_array_append_new(faults,
                              json_pack("{s:s, s:b, s:o}", "fault", (*kind)->name, "supported",
                                        false, "missing", json_text(refusal->message)));
    return json_pack("{s:o}", "faults", faults);
}

static int doctor_here(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply = host_request(invocation->options.policy, "doctor", NULL, &error);
    if (!reply && error_code(error) == ERROR_REFUSED)
        reply = reply_without_agent(error);
    if (!reply)
        return output_failure(error, invocation->options.json);
    return reply_print(invocation, reply, doctor_draw);
}

static void doctor_draw_wide(const Invocation *invocation, const json_t *digest, Page *page)
{
    const json_t *groups = json_object_get(digest, "groups");
    for (size_t i = 0; i < MIN(json_array_size(groups), GROUPS_MAX); i++) {
        const json_t *group = json_array_get(groups, i);
        g_autofree char *names = names_join(json_object_get(group, "hosts"), NAMES_MAX, 0);
        page_heading(page, TONE_ACCENT, names);
        doctor_draw(invocation, group, page);
    }
    rest_draw(page, 0, json_array_size(groups), GROUPS_MAX);
}

static int doctor_main(const Invocation *invocation)
{
    Reach reach;
    if (!invocation_is_wide(invocation, &reach))
        return doctor_here(invocation);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) digest = fleet_doctor(&reach, &error);
    return digest_print(invocation, digest, error, SILENCE_SHOWN, doctor_draw_wide);
}

const Command command_doctor = {
    .name = "doctor",
    .summary = "show which faults this host supports",
    .details =
        "Tries what each kind of fault needs, and says by which means it works here, or what "
        "is missing. Also shows the limits of the host's policy.",
    .flags = (const Param[]){FLAG_INVENTORY, FLAG_FLEET, FLAG_LOCAL, FLAG_JSON, FLAG_POLICY, {0}},
    .main = doctor_main,
};
