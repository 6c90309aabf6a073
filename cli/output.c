#include "cli/output.h"

#include "cli/terminal/writer.h"

void output_aside(const char *text)
{
    Writer *writer = writer_new(STDERR_FILENO);
    writer_add(writer, text);
    writer_close(writer, SECOND);
}

void complaint_draw(const char *message, Page *page)
{
    g_autofree char *valid = g_utf8_make_valid(message, -1);
    if (!g_regex_match_simple("^.+:\\d+:\\d+: ", valid, 0, 0))
        page_add(page, TONE_BAD, "squall: ");
    page_lines(page, valid);
}

void output_complaint(const char *message)
{
    g_autoptr(Page) page = page_new(style_detect(STDERR_FILENO));
    complaint_draw(message, page);
    output_aside(page->text->str);
}

int output_text(const char *text, int status)
{
    if (write_fully(STDOUT_FILENO, text))
        return status;
    g_autofree char *message = g_strconcat("cannot write the result: ", g_strerror(errno), NULL);
    output_complaint(message);
    return VERDICT_ERROR;
}

/* In ASCII, so that no control character reaches a terminal unescaped. */
int output_json(const json_t *object, int status)
{
    g_autofree char *dump = json_dumps(object, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    if (!dump) {
        output_complaint("cannot write the result as JSON");
        return VERDICT_ERROR;
    }
    g_autofree char *line = g_strconcat(dump, "\n", NULL);
    return output_text(line, status);
}

int output_failure(const GError *error, bool json)
{
    if (!json) {
        output_complaint(error->message);
        return verdict_of_error(error);
    }
    g_autoptr(Result) result = result_from_error(NULL, error);
    g_autoptr(json_t) object = result_to_json(result);
    return output_json(object, result->verdict);
}
