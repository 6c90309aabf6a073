#include "cli/terminal/table.h"

#define GAP 2

GPtrArray *table_new(const char *const *titles)
{
    GPtrArray *table = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_ptr_array_add(table, (void *)g_strdupv((char **)titles));
    return table;
}

int *table_measure(const GPtrArray *table, int widest, const Page *page)
{
    unsigned count = g_strv_length((char **)table->pdata[0]);
    int *starts = g_new0(int, count);
    for (unsigned column = 0; column + 1 < count; column++) {
        int width = 0;
        for (unsigned row = 0; row < table->len; row++) {
            int own = page_measure(page, ((char **)table->pdata[row])[column]);
            width = CLAMP(own, width, widest);
        }
        starts[column + 1] = starts[column] + width + GAP;
    }
    return starts;
}

void table_move(const int *starts, unsigned column, Page *page)
{
    if (column > 0)
        page_pad(page, MAX(starts[column], page->column + GAP));
}

void table_draw_row(char *const *cells, const int *starts, Tone tone, Page *page)
{
    for (unsigned column = 0; cells[column]; column++) {
        table_move(starts, column, page);
        page_add(page, tone, "%s", *cells[column] ? cells[column] : "-");
    }
    page_end_line(page);
}
