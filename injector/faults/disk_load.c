/* disk.load: keeps a disk busy with reads and writes that are charged to the target. */
#include "injector/faults/faults.h"
#include "injector/load/kind.h"

/* Direct I/O goes by whole sectors, which are at most this large. */
#define SECTOR 4096
#define LARGEST_BLOCK (16 << 20)

/* A rate that is missed by more than this share gets a note. */
#define TOLERANCE 0.1

static const char *const modes[] = {
    [ACCESS_WRITE] = "write", [ACCESS_READ] = "read", [ACCESS_BOTH] = "both", NULL};

static const Param params[] = {
    LOAD_PATH_ROW,
    {"rate", &param_bandwidth, LOAD_KEY(rate), "how much to move (default: as fast as it goes)",
     .flags = PARAM_RAMP | PARAM_POSITIVE},
    {"mode", &param_choice, LOAD_KEY(mode), "whether to write, read or do both",
     .fallback = "write", .choices = modes},
    {"size", &param_size, LOAD_KEY(size.value), "the size of the scratch file",
     .flags = PARAM_RAMP | PARAM_POSITIVE | PARAM_QUIET, .fallback = "64MiB"},
    {"block", &param_size, LOAD_KEY(block), "the size of each read or write",
     .flags = PARAM_POSITIVE | PARAM_QUIET, .fallback = "256KiB", .maximum = LARGEST_BLOCK},
    {0},
};

static bool disk_validate(void *settings, const Node *step, GError **error)
{
    const Order *order = &((const LoadSettings *)settings)->order;
    if (order->block % SECTOR)
        return node_fail(error, node_get(step, "block"), "'block' must be a multiple of 4KiB");
    if (MIN(order->size.value.from, order->size.value.to) < (double)order->block)
        return node_fail(error, node_get(step, "size"), "'size' must hold at least one block of %s",
                         units_format_exact(UNIT_SIZE, (double)order->block).text);
    return load_validate_path(settings, step, error);
}

static bool disk_review(const Fault *fault, const Place *place, json_t *plan, GError **error)
{
    Space space;
    if (!load_review_disk(fault, place, plan, &space, error))
        return false;
    if (space.in_memory)
        plan_note(plan, "it is a tmpfs, so the load reaches no disk");
    else
        load_note_controller(place, HIERARCHY_BLKIO, "io", plan);
    return true;
}

static void disk_count(const Board *board, FaultCounters *counters)
{
    int64_t read = board->read, moved = board->done, asked = board->asked;
    double rate = (double)moved * SECOND / (double)MAX(board->active, 1);
    counters->matched = (uint64_t)asked;
    counters->affected = (uint64_t)moved;
    counters_detail(counters, "written_bytes", (uint64_t)(moved - read));
    counters_detail(counters, "read_bytes", (uint64_t)read);
    counters_detail(counters, "bytes_per_second", (uint64_t)rate);
    if ((double)(moved + board->order.block) < (double)asked * (1 - TOLERANCE))
        counters_note(counters, "reached only %s", units_format(UNIT_BANDWIDTH, rate).text);
}

static const LoadKind load = {LOAD_METHODS, JOB_DISK_LOAD,
                              "a worker that goes over a file with no name, past the page cache",
                              disk_review, disk_count};

const FaultKind disk_load_kind = {
    .name = "disk.load",
    .summary = "Keeps a disk of the target busy",
    .params = params,
    .settings_size = sizeof(LoadSettings),
    .validate = disk_validate,
    .methods = &load.methods,
};
