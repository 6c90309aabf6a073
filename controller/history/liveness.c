/* A live run locks one byte of an empty file, at a place that its id gives. The kernel lets go when
 * the process ends, so this holds across reboots, reused pids and PID namespaces. */
#include <fcntl.h>
#include <sys/stat.h>

#include "common/protocol.h"
#include "controller/history/database.h"

#define PLACE_DIGITS 15 /* in hexadecimal: 60 bits */

static struct flock lock_of_run(const char *id)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, id, -1);
    digest[PLACE_DIGITS] = '\0';
    return (struct flock){.l_type = F_WRLCK,
                          .l_whence = SEEK_SET,
                          .l_start = g_ascii_strtoll(digest, NULL, 16),
                          .l_len = 1};
}

void liveness_claim(History *history, const char *id)
{
    if (history->claim >= 0 || history->failure)
        return;
    struct flock lock = lock_of_run(id);
    auto_fd fd =
        open(history->lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0)
        history->claim = g_steal_fd(&fd);
    else
        error_set_errno(&history->failure, errno, "cannot lock %s", history->lock_path);
}

void liveness_survey(History *history)
{
    g_hash_table_remove_all(history->dead);
    g_autoptr(json_t) runs =
        database_rows(history, "SELECT number, id FROM runs WHERE verdict = 'running'", NULL);
    if (json_array_size(runs) == 0 || history->failure)
        return;
    auto_fd fd = open(history->lock_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT) {
        error_set_errno(&history->failure, errno, "cannot open %s", history->lock_path);
        return;
    }
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        struct flock lock = lock_of_run(message_text(run, "id"));
        int64_t number = message_integer(run, "number");
        if (fd < 0 || (fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK))
            g_hash_table_add(history->dead, g_memdup2(&number, sizeof number));
    }
}
