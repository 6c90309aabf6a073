/* The page holds the run as JSON, and the scripts of controller/web that draw it. */
#include "common/protocol.h"
#include "controller/report/extract.h"
#include "controller/report/markup.h"
#include "controller/report/report.h"
#include "controller/web/web.h"

static const char start_script[] =
    "const {run, previous} = JSON.parse(document.getElementById('dossier').textContent);\n"
    "SquallRun.draw(document.getElementById('run'), run, previous);\n";

static char *files_join(const char *library, const char *ours, const char *ending)
{
    g_autoptr(GBytes) first = web_file(library);
    g_autoptr(GBytes) second = web_file(ours);
    return g_strjoin("\n", g_bytes_get_data(first, NULL), g_bytes_get_data(second, NULL), ending,
                     NULL);
}

/* As a Content-Security-Policy names an inline script or style. */
static char *source_hash(const char *text)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 digest[32];
    gsize size = sizeof digest;
    g_checksum_update(checksum, (const guchar *)text, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

/* With no `<`, nothing in it can end its element or begin a comment. */
static void data_add(GString *page, const json_t *run, const json_t *previous)
{
    g_autoptr(json_t) before = dossier_extract(previous);
    json_object_del(before, "timeline");
    json_object_del(json_object_get(before, "result"), "steps");
    g_autoptr(json_t) data = json_pack("{sO sO}", "run", run, "previous", before);
    g_autofree char *dump = json_dumps(data, JSON_COMPACT | JSON_REAL_PRECISION(7));
    for (const char *at = dump; at && *at; at++)
        if (*at == '<')
            g_string_append(page, "\\u003c");
        else
            g_string_append_c(page, *at);
}

static void head_add(GString *page, const json_t *run, const char *script)
{
    g_autofree char *style = files_join("dygraph.css", "style.css", "");
    g_autofree char *style_hash = source_hash(style), *script_hash = source_hash(script);
    g_string_append_printf(
        page,
        "<head>\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
        "script-src 'sha256-%s'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>",
        script_hash, style_hash);
    xml_add(page, message_text(run, "name"));
    g_string_append(page, ": ");
    xml_add(page, message_text(run, "verdict"));
    g_string_append_printf(page, "</title>\n<style>%s</style>\n</head>\n", style);
}

GString *report_html(const json_t *dossier, const json_t *previous)
{
    g_autoptr(json_t) run = dossier_extract(dossier);
    json_object_set(run, "series", json_object_get(dossier, "series"));
    g_autofree char *script = files_join("dygraph.js", "run.js", start_script);
    GString *page = g_string_new("<!DOCTYPE html>\n<html lang=\"en\">\n");
    head_add(page, run, script);
    g_string_append(page, "<body>\n<main class=\"report\">\n<noscript><h1>");
    xml_add(page, message_text(run, "name"));
    g_string_append(page, "</h1><p>");
    xml_add(page, message_text(run, "verdict"));
    g_string_append(page, ": ");
    xml_add(page, message_text(run, "reason"));
    g_string_append(page, "</p><p>The rest of this report needs JavaScript.</p></noscript>\n"
                          "<div id=\"run\"></div>\n<footer>Squall " SQUALL_VERSION
                          ". Charts by dygraphs.</footer>\n</main>\n"
                          "<script type=\"application/json\" id=\"dossier\">");
    data_add(page, run, previous);
    g_string_append_printf(page, "</script>\n<script>%s</script>\n</body>\n</html>\n", script);
    return page;
}
