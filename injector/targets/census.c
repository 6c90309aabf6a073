#include "injector/targets/census.h"

#include <sys/stat.h>

#define YOUTH (2 * SECOND)

/* The first count sees no births, so it takes this many of the latest ids for young. */
#define RECENT_IDS 256

typedef struct {
    ino_t inode;
    Instant grown, due;
    uint64_t round; /* the last in which it was seen */
    bool passed;
    Process process;
} Record;

struct Census {
    const CensusRules *rules;
    void *context;
    GHashTable *records; /* Record, by pid */
    uint64_t round;
    unsigned passed; /* in the last round */
};

typedef struct {
    Census *census;
    Instant now;
    pid_t latest;
    bool thorough;
    GArray *processes;
} Count;

Census *process_census_new(const CensusRules *rules, void *context)
{
    Census *census = g_new0(Census, 1);
    census->rules = rules;
    census->context = context;
    census->records = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return census;
}

void process_census_free(Census *census)
{
    if (!census)
        return;
    g_hash_table_unref(census->records);
    g_free(census);
}

void census_forget(Census *census)
{
    g_hash_table_remove_all(census->records);
    census->round = 0;
}

static pid_t pid_latest(void)
{
    g_autofree char *load = NULL;
    const char *last =
        g_file_get_contents("/proc/loadavg", &load, NULL, NULL) ? strrchr(load, ' ') : NULL;
    return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

static Record *count_find_record(const Count *count, pid_t pid, ino_t inode)
{
    Census *census = count->census;
    Record *record = g_hash_table_lookup(census->records, GINT_TO_POINTER(pid));
    if (record && record->inode == inode)
        return record;
    bool young = census->round > 1 || (unsigned)(count->latest - pid) < RECENT_IDS;
    record = g_new(Record, 1);
    *record = (Record){.inode = inode, .grown = young ? count->now + YOUTH : 0};
    g_hash_table_insert(census->records, GINT_TO_POINTER(pid), record);
    return record;
}

/* Each id has its own moment in the period, which spreads the work evenly. */
static Instant turn_after(Instant now, Duration period, pid_t pid)
{
    return now + period - (now + pid % 64 * (period / 64)) % period;
}

static void count_process(void *context, pid_t pid, ino_t inode)
{
    Count *count = context;
    const Census *census = count->census;
    const CensusRules *rules = census->rules;
    Record *record = count_find_record(count, pid, inode);
    record->round = census->round;
    if (count->thorough || count->now >= record->due ||
        (record->passed && census->passed <= rules->few)) {
        record->passed = rules->test(census->context, pid) && process_read(pid, &record->process);
        record->due = count->now < record->grown ? 0 : turn_after(count->now, rules->period, pid);
    }
    if (record->passed)
        g_array_append_val(count->processes, record->process);
}

static void count_among(Count *count, GArray *among)
{
    size_t size = g_array_get_element_size(among);
    for (size_t i = 0; i < among->len; i++) {
        pid_t pid;
        memcpy(&pid, among->data + i * size, sizeof pid);
        char path[32];
        g_snprintf(path, sizeof path, "/proc/%d", pid);
        struct stat status;
        if (stat(path, &status) == 0)
            count_process(count, pid, status.st_ino);
    }
}

static gboolean record_is_stale(G_GNUC_UNUSED void *pid, void *record, void *census)
{
    return ((Record *)record)->round != ((Census *)census)->round;
}

GArray *census_take(Census *census, GArray *among, GError **error)
{
    g_autoptr(GArray) processes = g_array_new(false, false, sizeof(Process));
    census->round++;
    Count count = {
        .census = census,
        .now = clock_now(),
        .latest = census->round == 1 ? pid_latest() : 0,
        .thorough = among && among->len <= census->rules->few,
        .processes = processes,
    };
    if (among)
        count_among(&count, among);
    else if (!pids_visit(count_process, &count, error))
        return NULL;
    g_hash_table_foreach_remove(census->records, record_is_stale, census);
    census->passed = processes->len;
    return g_steal_pointer(&processes);
}
