#include "cli/terminal/discovered.h"

#include <inttypes.h>

#include "cli/terminal/lists.h"
#include "common/protocol.h"
#include "common/units.h"
#include "controller/discover/dependency.h"
#include "controller/discover/drafts.h"
#include "controller/report/extract.h"

static UnitText rate_format(const json_t *object)
{
    return units_format(UNIT_RATE, json_number_value(json_object_get(object, "rate")));
}

/* "redis, by its port", "dns over udp" or "tcp". */
static void protocol_draw(const json_t *found, Page *page)
{
    const char *protocol = message_text(found, "protocol");
    const char *transport = message_text(found, "transport");
    page_add(page, TONE_PLAIN, "  %s", *protocol ? protocol : transport);
    if (*protocol && !g_str_equal(transport, "tcp"))
        page_add(page, TONE_PLAIN, " over %s", transport);
    if (json_is_true(json_object_get(found, "guessed")))
        page_add(page, TONE_FAINT, ", to judge by its port");
    page_end_line(page);
}

static void listener_draw(const json_t *listener, Page *page)
{
    const char *address = message_text(listener, "address");
    g_autofree char *endpoint = finding_endpoint(listener, address);
    page_pad(page, 2);
    page_add(page, TONE_ACCENT, "%s", message_integer(listener, "port") ? endpoint : address);
    protocol_draw(listener, page);
    page_pad(page, 4);
    page_paragraph(page, TONE_PLAIN, "%s, connections %" PRId64, rate_format(listener).text,
                   message_integer(listener, "connections"));
}

static void dependency_draw(const json_t *found, Page *page)
{
    page_pad(page, 2);
    page_add(page, TONE_ACCENT, "%s", message_text(found, "peer"));
    protocol_draw(found, page);
    if (*message_text(found, "host"))
        names_draw(page, 4, "addresses", json_object_get(found, "addresses"));
    page_pad(page, 4);
    page_paragraph(page, TONE_PLAIN,
                   "%s, calls %" PRId64 " (%" PRId64 " failed), connections %" PRId64 " (%" PRId64
                   " already open)",
                   rate_format(found).text, message_integer(found, "calls"),
                   message_integer(found, "failures"), message_integer(found, "connections"),
                   message_integer(found, "already_open"));
    if (!json_is_number(json_object_get(found, "p50")))
        return;
    page_pad(page, 4);
    page_paragraph(page, TONE_PLAIN, "p50 %s, p95 %s, p99 %s, max %s",
                   seconds_text(found, "p50").text, seconds_text(found, "p95").text,
                   seconds_text(found, "p99").text, seconds_text(found, "max").text);
}

static void section_draw(const json_t *items, const char *title,
                         void (*draw)(const json_t *, Page *), Page *page)
{
    page_heading(page, TONE_STRONG, title);
    for (size_t i = 0; i < json_array_size(items); i++)
        draw(json_array_get(items, i), page);
    if (json_array_size(items) == 0)
        page_paragraph(page, TONE_FAINT, "  nothing that was seen");
}

static void probe_draw(const json_t *probe, Page *page)
{
    if (!json_is_object(probe))
        return;
    page_heading(page, TONE_STRONG, "Probe");
    page_add(page, TONE_PLAIN, "  requests %" PRId64 " (%" PRId64 " failed)",
             message_integer(probe, "requests"), message_integer(probe, "failures"));
    if (json_is_number(json_object_get(probe, "p95")))
        page_add(page, TONE_PLAIN, ", p95 %s", seconds_text(probe, "p95").text);
    page_end_line(page);
    labelled_draw(page, 2, "last failure", message_text(probe, "failure"));
}

static void files_draw(const json_t *findings, Page *page)
{
    size_t count = json_array_size(json_object_get(findings, "files"));
    if (count == 0)
        return;
    g_autofree char *path = g_build_filename(message_text(findings, "out"), DRAFTS_WORKSHEET, NULL);
    g_autofree char *title = g_strdup_printf("Wrote %s and %zu experiments", path, count - 1);
    page_heading(page, TONE_STRONG, title);
    page_pad(page, 2);
    page_paragraph(page, TONE_PLAIN, "The scores are guesses. `squall fmea` ranks them.");
    sentences_draw(json_object_get(findings, "caveats"), 2, TONE_WARN, page);
}

void discovered_draw(const json_t *findings, Page *page)
{
    page_paragraph(page, TONE_STRONG, "Watched %s for %s", message_text(findings, "target"),
                   seconds_text(findings, "seconds").text);
    names_draw(page, 2, "processes", json_object_get(findings, "processes"));
    sentences_draw(json_object_get(findings, "notes"), 2, TONE_WARN, page);
    section_draw(json_object_get(findings, "listens"), "Listens on", listener_draw, page);
    section_draw(json_object_get(findings, "dependencies"), "Depends on", dependency_draw, page);
    probe_draw(json_object_get(findings, "probe"), page);
    files_draw(findings, page);
}
