#include "probes/histogram.h"

/* Row 0 counts each of the smallest values exactly. Each later row is one power of two, cut into
 * equal columns, so the middle of a column is within 0.4% of every value in it. */
#define COLUMN_BITS 7
#define VALUE_BITS 47 /* 39 hours */
#define COLUMNS (1 << COLUMN_BITS)
#define ROWS (VALUE_BITS - COLUMN_BITS + 1)

struct Histogram {
    uint64_t count;
    uint64_t row_counts[ROWS];
    uint64_t cells[ROWS][COLUMNS];
};

typedef struct {
    int row, column;
} Cell;

static Cell cell_of(Duration value)
{
    value = CLAMP(value, 0, (INT64_C(1) << VALUE_BITS) - 1);
    if (value < COLUMNS)
        return (Cell){0, (int)value};
    int shift = 63 - __builtin_clzll((uint64_t)value) - COLUMN_BITS;
    return (Cell){shift + 1, (int)(value >> shift) - COLUMNS};
}

static Duration cell_middle(Cell cell)
{
    if (cell.row == 0)
        return cell.column;
    Duration width = INT64_C(1) << (cell.row - 1);
    return (COLUMNS + cell.column) * width + width / 2;
}

Histogram *histogram_new(void)
{
    return g_new0(Histogram, 1);
}

void histogram_free(Histogram *histogram)
{
    g_free(histogram);
}

void histogram_add(Histogram *histogram, Duration value)
{
    Cell cell = cell_of(value);
    histogram->cells[cell.row][cell.column]++;
    histogram->row_counts[cell.row]++;
    histogram->count++;
}

void histogram_remove(Histogram *histogram, Duration value)
{
    Cell cell = cell_of(value);
    g_assert(histogram->cells[cell.row][cell.column] > 0);
    histogram->cells[cell.row][cell.column]--;
    histogram->row_counts[cell.row]--;
    histogram->count--;
}

Duration histogram_at_rank(const Histogram *histogram, uint64_t rank)
{
    if (rank == 0 || rank > histogram->count)
        return 0;
    Cell cell = {0};
    while (rank > histogram->row_counts[cell.row])
        rank -= histogram->row_counts[cell.row++];
    while (rank > histogram->cells[cell.row][cell.column])
        rank -= histogram->cells[cell.row][cell.column++];
    return cell_middle(cell);
}
