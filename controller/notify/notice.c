#include "controller/notify/notice.h"

#include "common/protocol.h"
#include "common/text.h"
#include "controller/sets.h"

#define NOTICE_VERSION 1

/* Escaping makes a text at most five times as long, and a Slack block holds 3,000 characters. */
#define NAME_MAX_CHARACTERS 100
#define REASON_MAX_CHARACTERS 550

/* These three are all that Slack wants escaped, and are enough between HTML's tags. */
static char *words_escape(const char *text, glong limit)
{
    g_autofree char *line = text_abridge(text, limit);
    GString *escaped = g_string_new(line);
    g_string_replace(escaped, "&", "&amp;", 0);
    g_string_replace(escaped, "<", "&lt;", 0);
    g_string_replace(escaped, ">", "&gt;", 0);
    return g_string_free(escaped, false);
}

static char *headline_format(const Notice *notice)
{
    g_autofree char *name = words_escape(notice->name, NAME_MAX_CHARACTERS);
    if (notice->event == WEBHOOK_VERDICT)
        return g_strdup_printf("Squall: %s ended: %s", name, verdict_name(notice->verdict));
    return g_strdup_printf("Squall: %s %s", name,
                           notice->event == WEBHOOK_START ? "started" : "is being aborted");
}

static char *reason_format(const Notice *notice)
{
    g_autofree char *reason = sets_hide(notice->sets, notice->reason ?: "");
    return words_escape(reason, REASON_MAX_CHARACTERS);
}

static GString *footnote_format(const Notice *notice)
{
    g_autofree char *user = words_escape(notice->user, NAME_MAX_CHARACTERS);
    g_autofree char *host = words_escape(notice->controller, NAME_MAX_CHARACTERS);
    g_autofree char *id = words_escape(notice->id, NAME_MAX_CHARACTERS);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Run %s, by %s on %s", id, user, host);
    const Result *result = notice->result;
    if (result)
        g_string_append_printf(text, ", took %s", duration_format(result->elapsed).text);
    if (result && result->recovery_time >= 0)
        g_string_append_printf(text, ", recovered in %s",
                               duration_format(result->recovery_time).text);
    return text;
}

/* Unless it is `verbatim`, Slack makes links and mentions of bare URLs, @names and #channels. */
static json_t *slack_text(const char *text)
{
    return json_pack("{ss so sb}", "type", "mrkdwn", "text", json_text(text), "verbatim", true);
}

static json_t *slack_section(const char *text)
{
    return json_pack("{ss so}", "type", "section", "text", slack_text(text));
}

/* Beside blocks, `text` shows only in notifications. */
static json_t *slack_payload(const Notice *notice)
{
    g_autofree char *headline = headline_format(notice), *reason = reason_format(notice);
    g_autofree char *bold = g_strconcat("*", headline, "*", NULL);
    g_autoptr(GString) footnote = footnote_format(notice);
    if (notice->link) {
        g_autofree char *link = words_escape(notice->link, REASON_MAX_CHARACTERS);
        g_string_append_printf(footnote, " <%s|Open>", link);
    }
    json_t *blocks = json_pack("[o]", slack_section(bold));
    if (*reason)
        json_array_append_new(blocks, slack_section(reason));
    json_array_append_new(
        blocks, json_pack("{ss s[o]}", "type", "context", "elements", slack_text(footnote->str)));
    return json_pack("{so sb sb sb so}", "text", json_text(headline), "mrkdwn", false,
                     "unfurl_links", false, "unfurl_media", false, "blocks", blocks);
}

/* Grafana shows an annotation's text as HTML, and one that has `timeEnd` as a region. */
static json_t *grafana_payload(const Notice *notice)
{
    g_autofree char *headline = headline_format(notice), *reason = reason_format(notice);
    g_autofree char *name = text_abridge(notice->name, NAME_MAX_CHARACTERS);
    g_autoptr(GString) footnote = footnote_format(notice);
    if (notice->link) {
        g_autofree char *link = g_markup_escape_text(notice->link, -1);
        g_string_append_printf(footnote, " <a href=\"%s\">Open</a>", link);
    }
    json_t *tags = json_pack("[s s+ s+]", "squall", "experiment:", name,
                             "event:", webhook_event_name(notice->event));
    json_t *payload = json_pack(
        "{sI so so}", "time", (json_int_t)(notice->result ? notice->started : notice->now), "tags",
        tags, "text",
        json_sprintf("%s%s%s<br>%s", headline, *reason ? "<br>" : "", reason, footnote->str));
    if (notice->result) {
        json_array_append_new(tags, json_sprintf("verdict:%s", verdict_name(notice->verdict)));
        json_object_set_new(payload, "timeEnd", json_integer(MAX(notice->now, notice->started)));
    }
    return payload;
}

static json_t *plain_payload(const Notice *notice)
{
    json_t *payload =
        json_pack("{si ss so so so so so sf sf so}", "version", NOTICE_VERSION, "event",
                  webhook_event_name(notice->event), "id", json_text(notice->id), "name",
                  json_text(notice->name), "user", json_text(notice->user), "origin",
                  json_text(notice->origin), "controller", json_text(notice->controller), "started",
                  (double)notice->started / 1000, "time", (double)notice->now / 1000, "url",
                  notice->link ? json_text(notice->link) : json_null());
    if (notice->event != WEBHOOK_START)
        json_object_update_new(payload,
                               json_pack("{ss so}", "verdict", verdict_name(notice->verdict),
                                         "reason", json_text(notice->reason)));
    g_autoptr(json_t) result = notice->result ? result_to_json(notice->result) : NULL;
    if (result)
        json_object_set_new(payload, "result", json_deep_copy(result));
    sets_hide_in_run(notice->sets, payload);
    return payload;
}

json_t *notice_to_json(const Notice *notice, WebhookFormat format)
{
    if (format == WEBHOOK_JSON)
        return plain_payload(notice);
    return format == WEBHOOK_SLACK ? slack_payload(notice) : grafana_payload(notice);
}
