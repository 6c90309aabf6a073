/* The page holds the run as JSON, and the scripts of controller/web that draw it. */
#include "common/protocol.h"
#include "controller/report/extract.h"
#include "controller/report/markup.h"
#include "controller/report/report.h"
#include "controller/web/web.h"

static const char *const scripts[] = {"dygraph.js", "run_basics.js", "run_charts.js", "run.js",
                                      NULL};
static const char *const styles[] = {"dygraph.css", "style.css", NULL};
static const char start_script[] =
    "const {run, previous} = JSON.parse(document.getElementById('dossier').textContent);\n"
    "SquallRun.draw(document.getElementById('run'), run, previous);\n";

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

GString *report_html(const json_t *dossier, const json_t *previous)
{
    g_autoptr(json_t) run = dossier_extract(dossier);
    json_object_set(run, "series", json_object_get(dossier, "series"));
    g_autofree char *script = web_files_join(scripts, start_script);
    g_autofree char *style = web_files_join(styles, "");
    g_autofree char *title =
        g_strconcat(message_text(run, "name"), ": ", message_text(run, "verdict"), NULL);
    GString *page = html_begin(title, style, script);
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
