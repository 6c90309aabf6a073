#include "agent/ledger.h"

#include <sys/stat.h>

#include "common/protocol.h"

#define LEDGER_VERSION 1
#define SUFFIX ".json"
#define LONGEST_ID 64

struct Ledger {
    Worker *disk;
    char *halt_path, *debts_path;
    bool halt_stored;
    uint64_t halts, halts_lifted; /* counted, so that a slow resume cannot lift a later halt */
    json_t *debts;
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

Ledger *ledger_open(const char *directory, Worker *disk)
{
    Ledger *ledger = g_new0(Ledger, 1);
    ledger->disk = disk;
    ledger->halt_path = g_build_filename(directory, "halt" SUFFIX, NULL);
    ledger->debts_path = g_build_filename(directory, "owed", NULL);
    ledger->debts = json_object();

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
    if (!error)
        change->on_stored(change);
    change->done(change->context, error);
    g_free(change->path);
    g_free(change->run);
    json_decref(change->content);
}

static void change_submit(Ledger *ledger, Change change, WorkDone done, void *context)
{
    change.ledger = ledger;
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
