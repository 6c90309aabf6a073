/* Files that belong to a target or a runtime, and so may be anything. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"

#define FOREIGN_FILE_MAX_BYTES (16 * 1024 * 1024)

/* Opens for reading what an O_PATH descriptor points at, once that is known to be safe: opening a
 * FIFO may block, and opening a device may act on it. -1 with errno set on failure. */
int handle_reopen(int handle);

/* Opens a path as that process sees it, close-on-exec. A file that O_TMPFILE makes is private. -1
 * with errno set on failure. */
int pid_open_path(pid_t pid, const char *path, int flags);

/* The text of a regular file, with `root` as its root folder, which no link can lead out of. NULL
 * with errno set on failure: EFBIG past the limit, EINVAL if it is no regular file. */
char *foreign_file_read(int root, const char *path);
