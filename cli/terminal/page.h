/* Text for people, laid out for one descriptor. Control characters in all that is added are
 * spelt out, so it may come from a user or a service. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    bool terminal; /* one that understands escape sequences */
    bool colour;
    bool unicode;
    int columns, rows; /* 0 unless it is a terminal */
} Style;

/* From the descriptor, TERM, NO_COLOR and the locale, as they are now. */
Style style_detect(int fd);

typedef enum {
    TONE_PLAIN,
    TONE_STRONG,
    TONE_FAINT,
    TONE_GOOD,
    TONE_BAD,
    TONE_WARN,
    TONE_ACCENT
} Tone;

typedef enum { MARK_GOOD, MARK_BAD, MARK_UNSURE, MARK_ACTIVE, MARK_IDLE } Mark;

typedef struct {
    Style style;
    bool clip; /* cut lines short of the terminal's last column, where they would wrap */
    GString *text;
    int column;
    Tone tone; /* of the last addition to this line, which the next may continue */
} Page;

Page *page_new(Style style);
void page_free(Page *page);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Page, page_free)

/* How many columns the text would take. */
int page_measure(const Page *page, const char *text);

/* How many are left on this line: very many, if there is no terminal. */
int page_room(const Page *page);

void page_add(Page *page, Tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds a coloured symbol and a space. */
void page_mark(Page *page, Mark mark);

/* Adds spaces up to `column`, if the line is shorter. */
void page_pad(Page *page, int column);

/* Moves on to `column` for the next cell of a row, or to a new line if little room is left there.
 */
void page_cell(Page *page, int column);

void page_end_line(Page *page);

/* Adds text that wraps to the column where it starts, and ends the line. */
void page_paragraph(Page *page, Tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Adds text with its own line breaks and no others, such as an error with a caret. */
void page_lines(Page *page, const char *text);

/* Starts a section, after an empty line unless it is the first. */
void page_heading(Page *page, Tone tone, const char *title);
