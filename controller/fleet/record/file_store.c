/* The record in a file, for the controllers of one host. Readers need no lock, since the file is
 * replaced whole. */
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/boot.h"
#include "controller/fleet/record/store.h"

#define LOCK_PATIENCE (5 * SECOND)
#define RETRY_MICROSECONDS 1000
#define DIGEST_DIGITS 16

typedef struct {
    Store store;
    char *folder, *path, *lock_path;
} FileStore;

static char *digest_of(const char *text, size_t length)
{
    g_autofree char *digest =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, (gssize)length);
    return g_strndup(digest, DIGEST_DIGITS);
}

/* The revision is a digest, so that it also tells of a file that was removed and made again. */
static json_t *file_store_read(Store *store, uint64_t *revision, GError **error)
{
    const FileStore *file = (FileStore *)store;
    g_autoptr(GError) failure = NULL;
    g_autofree char *text = NULL;
    size_t length = 0;
    if (g_file_get_contents(file->path, &text, &length, &failure)) {
        g_autofree char *digest = digest_of(text, length);
        *revision = g_ascii_strtoull(digest, NULL, 16) | 1;
        return json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL) ?: json_null();
    }
    if (g_error_matches(failure, G_FILE_ERROR, G_FILE_ERROR_NOENT) &&
        !g_file_test(file->path, G_FILE_TEST_IS_SYMLINK)) {
        *revision = 0;
        return json_object();
    }
    g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "cannot tell whether the fleet is halted: %s",
                failure->message);
    return NULL;
}

static bool file_store_lock(const FileStore *file, int *lock, GError **error)
{
    if (g_mkdir_with_parents(file->folder, S_IRWXU) < 0)
        return raise_errno(error, errno, "cannot create %s", file->folder);
    *lock = open(file->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (*lock < 0)
        return raise_errno(error, errno, "cannot open %s", file->lock_path);
    /* A controller that is frozen must not hold up the others for good. */
    Instant deadline = clock_now() + LOCK_PATIENCE;
    while (flock(*lock, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return raise_errno(error, errno, "cannot lock %s", file->lock_path);
        if (clock_now() > deadline)
            return raise_error(error, ERROR_FAILED, "another controller is stuck, and holds %s",
                               file->lock_path);
        g_usleep(RETRY_MICROSECONDS);
    }
    return true;
}

static SwapOutcome file_store_swap(Store *store, const json_t *record, uint64_t revision,
                                   GError **error)
{
    const FileStore *file = (FileStore *)store;
    auto_fd lock = -1;
    if (!file_store_lock(file, &lock, error))
        return SWAP_FAILED;
    uint64_t current = 0;
    g_autoptr(json_t) present = file_store_read(store, &current, error);
    if (!present)
        return SWAP_FAILED;
    if (current != revision)
        return SWAP_OUTDATED;
    g_autofree char *text = json_dumps(record, JSON_COMPACT);
    return g_file_set_contents_full(file->path, text, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    S_IRUSR | S_IWUSR, error)
               ? SWAP_DONE
               : SWAP_FAILED;
}

static void file_store_free(Store *store)
{
    FileStore *file = (FileStore *)store;
    g_free(file->folder);
    g_free(file->path);
    g_free(file->lock_path);
    g_free(file);
}

/* The same however the path is spelt. A pipe has no real path. */
static char *subject_name(const char *subject)
{
    if (!subject)
        return g_strdup("here");
    g_autofree char *path = realpath(subject, NULL) ?: g_canonicalize_filename(subject, NULL);
    return digest_of(path, strlen(path));
}

Store *file_store_new(const char *subject)
{
    static const StoreMethods methods = {file_store_read, file_store_swap, file_store_free};
    FileStore *file = g_new0(FileStore, 1);
    g_autofree char *name = subject_name(subject);
    file->folder = g_build_filename(controller_directory(), "budgets", NULL);
    file->path = g_strdup_printf("%s/%s.json", file->folder, name);
    file->lock_path = g_strdup_printf("%s/%s.lock", file->folder, name);

    /* Two machines may have one name, and two containers one kernel. */
    g_autofree char *boot = boot_id_read(NULL);
    g_autofree char *place = g_strdup_printf("%s %s %s", boot ?: "", g_get_host_name(), file->path);
    file->store = (Store){
        .methods = &methods,
        .id = digest_of(place, strlen(place)),
        .remedy = g_strdup_printf("remove %s", file->path),
    };
    return &file->store;
}
