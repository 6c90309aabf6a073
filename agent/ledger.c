#include "agent/ledger.h"

#include <sys/stat.h>

#include "common/boot.h"
#include "common/protocol.h"

#define LEDGER_VERSION 1
#define SUFFIX ".json"
#define LONGEST_ID 64
#define LONG_AGO_SECONDS INT64_C(1000000000)

struct Ledger {
    Worker *disk;
    char *halt_path, *debts_path, *rest_path;
    bool halt_stored;
    uint64_t halts, halts_lifted; /* counted, so that a slow resume cannot lift a later halt */
    json_t *debts;

    char *boot;
    unsigned faults;     /* that are active */
    bool struck;         /* there has been one */
    Duration last_end;   /* as a boot_age; while some are active, the latest that it can be */
    bool storing, stale; /* it is on its way to the disk; and has changed since */
};

typedef struct Change Change;

struct Change {
    Ledger *ledger;
    char *path;
    json_t *content; /* NULL removes the file */
    char *run;
    uint64_t halts;
    void (*on_stored)(const Change *change);
    WorkDone done;
    void *context;
};

bool run_id_check(const char *id, GError **error)
{
    size_t length = strspn(id, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-");
    return (g_ascii_isalnum(*id) && !id[length] && length <= LONGEST_ID) ||
           raise_error(error, ERROR_INVALID,
                       "a run's id is up to %d letters, digits, dots, dashes and underscores",
                       LONGEST_ID);
}

static void debt_add(Ledger *ledger, const char *run, const json_t *content)
{
    json_object_set_new(ledger->debts, run,
                        json_pack("{ss ss sO}", "run", run, "name", message_text(content, "name"),
                                  "rollback", json_object_get(content, "rollback")));
}

static void debt_read(Ledger *ledger, const char *file)
{
    g_autofree char *path = g_build_filename(ledger->debts_path, file, NULL);
    g_autofree char *run = g_strndup(file, strlen(file) - strlen(SUFFIX));
    if (!run_id_check(run, NULL))
        return;
    g_autoptr(json_t) content = json_load_file(path, 0, NULL);
    if (message_integer(content, "version") != LEDGER_VERSION ||
        !json_is_array(json_object_get(content, "rollback"))) {
        g_autofree char *sentence = g_strdup_printf("whatever %s lists: it cannot be read", path);
        json_decref(content);
        content = json_pack("{s[o]}", "rollback", json_text(sentence));
    }
    debt_add(ledger, run, content);
}

static void rest_store(Ledger *ledger);

/* The wall clock may have been set since, so it is asked only about an earlier boot, or a file that
 * cannot be read. */
static void rest_read(Ledger *ledger)
{
    struct stat status;
    if (stat(ledger->rest_path, &status) < 0)
        return;
    g_autoptr(json_t) content = json_load_file(ledger->rest_path, 0, NULL);
    const char *boot = message_text(content, "boot");
    Duration now = boot_age();
    ledger->struck = true;
    if (g_strcmp0(boot, ledger->boot) == 0) {
        Duration end = message_integer(content, "boot_age_ns");
        ledger->last_end = CLAMP(end, 0, now);
        /* An end that is still ahead is that of an agent that died, and its faults with it. Left
         * there, it would start the cooldown again for each agent on demand. */
        if (end > now)
            rest_store(ledger);
        return;
    }
    int64_t ended = MAX(0, message_integer(content, "time") ?: status.st_mtime);
    Duration rest = CLAMP(time(NULL) - ended, 0, LONG_AGO_SECONDS) * SECOND;
    ledger->last_end = now - (*boot ? MAX(rest, now) : rest);
}

Ledger *ledger_open(const char *directory, Worker *disk)
{
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->disk = disk;
    ledger->halt_path = g_build_filename(directory, HALT_FILE, NULL);
    ledger->debts_path = g_build_filename(directory, "owed", NULL);
    ledger->rest_path = g_build_filename(directory, "cooldown" SUFFIX, NULL);
    ledger->debts = json_object();
    ledger->boot = boot_id_read(NULL);
    rest_read(ledger);

    /* Whatever the file holds, and even if it cannot be reached, it is a halt. */
    struct stat status;
    ledger->halt_stored = lstat(ledger->halt_path, &status) == 0 || errno != ENOENT;
    ledger->halts = ledger->halt_stored;

    g_autoptr(GDir) debts = g_dir_open(ledger->debts_path, 0, NULL);
    for (const char *file; debts && (file = g_dir_read_name(debts));)
        if (g_str_has_suffix(file, SUFFIX))
            debt_read(ledger, file);
    return ledger;
}

void ledger_free(Ledger *ledger)
{
    if (!ledger)
        return;
    g_free(ledger->halt_path);
    g_free(ledger->debts_path);
    g_free(ledger->rest_path);
    g_free(ledger->boot);
    json_decref(ledger->debts);
    g_free(ledger);
}

bool ledger_is_halted(const Ledger *ledger)
{
    return ledger->halts > ledger->halts_lifted;
}

bool ledger_halt_is_unstored(const Ledger *ledger)
{
    return ledger_is_halted(ledger) && !ledger->halt_stored;
}

json_t *ledger_debts(const Ledger *ledger)
{
    return ledger->debts;
}

static void change_store(void *context, GError **error)
{
    const Change *change = context;
    if (!change->content) {
        if (unlink(change->path) < 0 && errno != ENOENT)
            error_set_errno(error, errno, "cannot remove %s", change->path);
        return;
    }
    g_autofree char *folder = g_path_get_dirname(change->path);
    g_autofree char *text = json_dumps(change->content, JSON_INDENT(2));
    if (g_mkdir_with_parents(folder, S_IRWXU) < 0)
        error_set_errno(error, errno, "cannot create %s", folder);
    else
        g_file_set_contents_full(change->path, text, -1,
                                 G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                 S_IRUSR | S_IWUSR, error);
}

static void change_finish(void *context, const GError *error)
{
    g_autofree Change *change = context;
    if (!error && change->on_stored)
        change->on_stored(change);
    change->done(change->context, error);
    g_free(change->path);
    g_free(change->run);
    json_decref(change->content);
}

static void change_submit(Ledger *ledger, Change change, WorkDone done, void *context)
{
    change.ledger = ledger;
    if (!change.path)
        change.path = change.run ? g_strconcat(ledger->debts_path, "/", change.run, SUFFIX, NULL)
                                 : g_strdup(ledger->halt_path);
    change.halts = ledger->halts;
    change.done = done;
    change.context = context;
    if (change.content)
        json_object_set_new(change.content, "version", json_integer(LEDGER_VERSION));
    worker_submit(ledger->disk, change_store, change_finish, g_memdup2(&change, sizeof change));
}

static void on_halt_stored(const Change *change)
{
    change->ledger->halt_stored = change->content != NULL;
    if (!change->content)
        change->ledger->halts_lifted = change->halts;
}

void ledger_halt(Ledger *ledger, WorkDone done, void *context)
{
    ledger->halts++;
    change_submit(ledger, (Change){.content = json_object(), .on_stored = on_halt_stored}, done,
                  context);
}

void ledger_resume(Ledger *ledger, WorkDone done, void *context)
{
    change_submit(ledger, (Change){.on_stored = on_halt_stored}, done, context);
}

static void on_debt_stored(const Change *change)
{
    if (change->content)
        debt_add(change->ledger, change->run, change->content);
    else
        json_object_del(change->ledger->debts, change->run);
}

void ledger_owe(Ledger *ledger, const char *run, const char *name, const json_t *rollback,
                WorkDone done, void *context)
{
    Change change = {
        .run = g_strdup(run),
        .content = json_pack("{ss so}", "name", name, "rollback", json_deep_copy(rollback)),
        .on_stored = on_debt_stored,
    };
    change_submit(ledger, change, done, context);
}

void ledger_settle(Ledger *ledger, const char *run, WorkDone done, void *context)
{
    change_submit(ledger, (Change){.run = g_strdup(run), .on_stored = on_debt_stored}, done,
                  context);
}

/* A full disk must not fail a run. The time then holds for as long as this agent lives. */
static void on_rest_stored(void *context, const GError *error G_GNUC_UNUSED)
{
    Ledger *ledger = context;
    ledger->storing = false;
    if (ledger->stale)
        rest_store(ledger);
}

/* One write at a time, however many faults come and go. */
static void rest_store(Ledger *ledger)
{
    ledger->stale = ledger->storing;
    if (ledger->storing)
        return;
    ledger->storing = true;
    json_int_t ended = time(NULL) + (ledger->last_end - boot_age()) / SECOND;
    Change change = {
        .path = g_strdup(ledger->rest_path),
        .content = json_pack("{ss? sI sI}", "boot", ledger->boot, "boot_age_ns",
                             (json_int_t)ledger->last_end, "time", ended),
    };
    change_submit(ledger, change, on_rest_stored, ledger);
}

void ledger_note_start(Ledger *ledger, Duration length)
{
    Duration end = boot_age() + length;
    ledger->struck = true;
    ledger->faults++;
    if (end <= ledger->last_end)
        return;
    ledger->last_end = end;
    rest_store(ledger);
}

void ledger_note_end(Ledger *ledger)
{
    if (--ledger->faults > 0)
        return;
    ledger->last_end = boot_age();
    rest_store(ledger);
}

Duration ledger_rest(const Ledger *ledger)
{
    if (!ledger->struck)
        return NEVER;
    return ledger->faults > 0 ? 0 : boot_age() - ledger->last_end;
}
