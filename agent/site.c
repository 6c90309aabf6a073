#include "agent/site.h"

#include <sys/stat.h>

#include "common/protocol.h"
#include "injector/kinds.h"

typedef struct {
    Site *site;
    json_t *undone, *left;
    WorkDone done;
    void *context;
} Recovery;

static void log_sentences(Log *log, const char *heading, const json_t *sentences)
{
    for (size_t i = 0; i < json_array_size(sentences); i++)
        log_line(log, "%s: %s", heading, json_string_value(json_array_get(sentences, i)));
}

static void site_set_left(Site *site, json_t *left)
{
    json_array_clear(site->left);
    json_array_extend(site->left, left);
}

static void recovery_run(void *context, GError **error G_GNUC_UNUSED)
{
    Recovery *recovery = context;
    recovery->undone = injector_recover(recovery->site->journal);
    recovery->left = journal_list(recovery->site->journal);
}

static void recovery_finish(void *context, const GError *error)
{
    g_autofree Recovery *recovery = context;
    g_autoptr(json_t) undone = recovery->undone;
    g_autoptr(json_t) left = recovery->left;
    Site *site = recovery->site;
    log_sentences(site->log, "undone", undone);
    log_sentences(site->log, "still in place", left);
    json_array_extend(site->undone, undone);
    site_set_left(site, left);
    recovery->done(recovery->context, error);
}

void site_recover(Site *site, WorkDone done, void *context)
{
    Recovery recovery = {.site = site, .done = done, .context = context};
    worker_submit(site->worker, recovery_run, recovery_finish,
                  g_memdup2(&recovery, sizeof recovery));
}

void site_note_revert(Site *site, json_t *listed, const GError *error)
{
    bool journal_tells = json_array_size(listed) > json_array_size(site->left);
    if (listed)
        site_set_left(site, listed);
    if (!error)
        return;
    log_line(site->log, "still in place: %s", error->message);
    if (!journal_tells)
        json_array_append_new(site->left, json_text(error->message));
}

bool site_load_policy(const Site *site, GPtrArray *policies, GError **error)
{
    const char *path = policy_path(site->policy);
    struct stat status;
    if (path && stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return raise_error(error, ERROR_INVALID,
                           "the agent reads its policy for each run, so %s cannot be a pipe", path);
    Policy *policy = policy_load(path, error);
    if (!policy)
        return false;
    g_ptr_array_add(policies, policy);
    return policy_check_kinds(policy, error);
}
