#include "controller/report/markup.h"

#include <stdbool.h>

#include "common/text.h"

static GString *line_new(const char *text)
{
    g_autofree char *joined = g_strdelimit(g_strdup(text), "\n\t", ' ');
    g_autofree char *printable = text_printable(joined, -1);
    GString *line = g_string_new(printable);
    g_string_replace(line, "\xef\xbf\xbe", "\\ufffe", 0); /* XML forbids these two as well */
    g_string_replace(line, "\xef\xbf\xbf", "\\uffff", 0);
    return line;
}

void xml_add(GString *document, const char *text)
{
    g_autoptr(GString) line = line_new(text);
    g_autofree char *escaped = g_markup_escape_text(line->str, -1);
    g_string_append(document, escaped);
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

GString *html_begin(const char *title, const char *style, const char *script)
{
    g_autofree char *style_hash = source_hash(style), *script_hash = source_hash(script);
    GString *page = g_string_new("<!DOCTYPE html>\n<html lang=\"en\">\n");
    g_string_append_printf(
        page,
        "<head>\n<meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
        "script-src 'sha256-%s'; style-src 'sha256-%s'; base-uri 'none'; form-action 'none'\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>",
        script_hash, style_hash);
    xml_add(page, title);
    g_string_append_printf(page, "</title>\n<style>%s</style>\n</head>\n", style);
    return page;
}

/* Spares what is harmless where it stands, as people read Markdown unrendered too. */
static bool markdown_is_active(const char *line, const char *at)
{
    if (*at == '_')
        return at == line || !g_ascii_isalnum(at[-1]) || !g_ascii_isalnum(at[1]);
    if (*at == ':')
        return at[1] == '/';
    if (*at == '.')
        return at - line >= 3 && g_ascii_strncasecmp(at - 3, "www", 3) == 0;
    return strchr("\\`*[]|~$#", *at) != NULL;
}

void markdown_add(GString *document, const char *text)
{
    g_autoptr(GString) line = line_new(text);
    for (const char *at = line->str; *at; at++) {
        if (*at == '<' && at[1] != ' ' && at[1] != '=')
            g_string_append(document, "&lt;");
        else if (*at == '&')
            g_string_append(document, "&amp;");
        else if (*at == '@') /* a backslash stops neither a mention nor a mail link */
            g_string_append(document, "@&#8288;");
        else
            g_string_append_printf(document, markdown_is_active(line->str, at) ? "\\%c" : "%c",
                                   *at);
    }
}
