#include "cli/terminal/progress.h"

#include "cli/terminal/live.h"
#include "cli/terminal/verdict.h"
#include "cli/terminal/writer.h"

#define PLAIN_INTERVAL (5 * SECOND)
#define PATIENCE (500 * MILLISECOND)

/* Between frames the cursor rests on an empty line above the view, and no mode of the terminal is
 * changed. So a frame can be dropped, the window resized or the process killed, with no harm.
 * The space is for tmux, which saves to its history what is erased from the top left corner. */
#define ERASE_VIEW "\r \033[J\r"

struct Progress {
    int fd;
    Writer *writer;
    Live *live; /* NULL for plain lines */
    bool drawn;
    Duration next_report;
};

/* A job in the background would draw over the shell's prompt. */
static bool terminal_is_ours(int fd)
{
    pid_t group = tcgetpgrp(fd);
    return group <= 0 || group == getpgrp();
}

Progress *progress_new(int fd, bool plain)
{
    Progress *progress = g_new0(Progress, 1);
    progress->fd = fd;
    progress->writer = writer_new(fd);
    progress->live = !plain && style_detect(fd).terminal ? live_new() : NULL;
    progress->next_report = PLAIN_INTERVAL;
    return progress;
}

static void line_begin(Page *page, Duration elapsed)
{
    page_add(page, TONE_FAINT, "%6.1fs  ", (double)elapsed / SECOND);
}

static void progress_erase(Progress *progress)
{
    if (!progress->drawn)
        return;
    writer_set_frame(progress->writer, "");
    writer_add(progress->writer, ERASE_VIEW);
    progress->drawn = false;
}

/* The snapshot that follows an event draws the view again. */
static void progress_on_event(void *context, Duration elapsed, const char *text)
{
    Progress *progress = context;
    g_autoptr(Page) page = page_new(style_detect(progress->fd));
    progress_erase(progress);
    line_begin(page, elapsed);
    page_paragraph(page, TONE_PLAIN, "%s", text);
    writer_add(progress->writer, page->text->str);
}

static void progress_report(Progress *progress, const Snapshot *snapshot)
{
    g_autoptr(Page) page = page_new(style_detect(progress->fd));
    ARRAY_FOREACH (const ProbeFigures, figures, snapshot->probes) {
        line_begin(page, snapshot->elapsed);
        page_add(page, TONE_PLAIN, "%s: ", figures->name);
        figures_draw(figures, page);
        page_end_line(page);
    }
    ARRAY_FOREACH (const StepResult, step, snapshot->steps) {
        if (!step->fault || step->status != STEP_RUNNING)
            continue;
        line_begin(page, snapshot->elapsed);
        page_paragraph(page, TONE_PLAIN, "%s: %s", step->name, hits_format(step->affected).text);
    }
    writer_add(progress->writer, page->text->str);
    progress->next_report = (snapshot->elapsed / PLAIN_INTERVAL + 1) * PLAIN_INTERVAL;
}

static void progress_draw(Progress *progress, const Snapshot *snapshot)
{
    g_autoptr(Page) page = page_new(style_detect(progress->fd));
    live_draw(progress->live, snapshot, page);
    g_auto(GStrv) lines = g_strsplit(page->text->str, "\n", -1);
    int count = MIN((int)g_strv_length(lines), page->style.rows) - 1;

    g_autoptr(GString) frame = g_string_new("\r\033[K");
    for (int i = 0; i < count; i++)
        g_string_append_printf(frame, "\r\n%s\033[K", lines[i]);
    g_string_append(frame, "\033[J\r");
    if (count > 0)
        g_string_append_printf(frame, "\033[%dA", count);
    writer_set_frame(progress->writer, frame->str);
    progress->drawn = true;
    progress->next_report = snapshot->elapsed + PLAIN_INTERVAL;
}

/* A program's output, or a typed answer, would be mixed up with the view. */
static bool program_may_write(const Snapshot *snapshot)
{
    ARRAY_FOREACH (const StepResult, step, snapshot->steps)
        if (step->runs_program && step->status == STEP_RUNNING)
            return true;
    return snapshot->phase == PHASE_ROLLBACK || json_array_size(snapshot->gates) > 0;
}

static void progress_on_snapshot(void *context, const Snapshot *snapshot)
{
    Progress *progress = context;
    if (snapshot->phase == PHASE_DONE)
        return;
    if (progress->live && terminal_is_ours(progress->fd) && !program_may_write(snapshot)) {
        progress_draw(progress, snapshot);
        return;
    }
    progress_erase(progress);
    if (snapshot->elapsed >= progress->next_report &&
        !(progress->live && json_array_size(snapshot->gates) > 0))
        progress_report(progress, snapshot);
}

Observer progress_observer(Progress *progress)
{
    return (Observer){
        .on_event = progress_on_event, .on_snapshot = progress_on_snapshot, .context = progress};
}

void progress_close(Progress *progress)
{
    progress_erase(progress);
    writer_close(progress->writer, PATIENCE);
    g_clear_pointer(&progress->live, live_free);
    g_free(progress);
}
