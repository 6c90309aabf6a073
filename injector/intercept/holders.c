#include "injector/intercept/holders.h"

#include <sys/pidfd.h>
#include <sys/stat.h>

#include "injector/targets/classes.h"

typedef struct {
    GHashTable *sought;
    const Process *process;
    GArray *holders;
} Search;

static bool search_visit(void *context, int fd, ino_t inode)
{
    Search *search = context;
    if (g_hash_table_remove(search->sought, GSIZE_TO_POINTER(inode))) {
        Holder holder = {*search->process, fd, inode};
        g_array_append_val(search->holders, holder);
    }
    return g_hash_table_size(search->sought) > 0;
}

static void set_add(void *key, G_GNUC_UNUSED void *value, void *set)
{
    g_hash_table_add(set, key);
}

GArray *holders_find(const GArray *processes, GHashTable *inodes)
{
    g_autoptr(GHashTable) sought = g_hash_table_new(NULL, NULL);
    g_hash_table_foreach(inodes, set_add, sought);
    Search search = {sought, NULL, g_array_new(false, false, sizeof(Holder))};
    ARRAY_FOREACH (const Process, process, processes) {
        search.process = process;
        if (g_hash_table_size(sought) > 0 && !process_is_spared(process))
            process_visit_sockets(process, search_visit, &search);
    }
    return search.holders;
}

typedef struct {
    const Holder *holder;
    void (*use)(void *context, int socket);
    void *context;
} Loan;

/* The number may have gone to another file since it was found. */
static bool loan_run(void *context, G_GNUC_UNUSED GError **error)
{
    const Loan *loan = context;
    auto_fd pidfd = process_open(&loan->holder->process);
    auto_fd socket = pidfd < 0 ? -1 : pidfd_getfd(pidfd, loan->holder->fd, 0);
    struct stat status;
    if (socket < 0 || fstat(socket, &status) < 0 || !S_ISSOCK(status.st_mode) ||
        status.st_ino != loan->holder->inode)
        return false;
    loan->use(loan->context, socket);
    return true;
}

bool holder_borrow(const Holder *holder, void (*use)(void *context, int socket), void *context)
{
    return classes_enter(&holder->process, loan_run, &(Loan){holder, use, context}, NULL);
}
