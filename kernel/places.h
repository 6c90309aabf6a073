/* Whether a call's file is under `path`. As with the other means, names decide and not inodes: so
 * a file that is replaced stays covered, and so does one that an open is yet to create. */
#pragma once

#include <linux/bpf.h>
#include <linux/limits.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "kernel/files.h"
#include "kernel/tasks.h"

/* Goes from a file up to the root, and remembers the names that it met last. It lives in a map,
 * where the verifier does not follow its values round the loops. */
struct climb {
    __u64 names[PLACE_DEPTH]; /* a ring */
    __u32 depth;
    __u32 skips; /* names that a ".." has cancelled */

    /* The name in hand. */
    __u64 digest;
    __u32 length, dots;

    struct dentry *dentry;
    struct mount *mount;
    __u32 cursor;
    char text[PATH_MAX];
};

static __always_inline __u64 masked(__u64 index, __u64 size)
{
    barrier_var(index);
    return index & (size - 1);
}

static __always_inline void climb_end_name(struct climb *climb)
{
    if (climb->length == climb->dots && climb->length <= 2)
        climb->skips += climb->length == 2;
    else if (climb->skips)
        climb->skips--;
    else
        climb->names[masked(climb->depth++, PLACE_DEPTH)] = climb->digest;
    climb->digest = NAME_DIGEST_START;
    climb->length = climb->dots = 0;
}

static __always_inline void climb_start(struct climb *climb)
{
    climb->digest = NAME_DIGEST_START;
    climb->depth = climb->skips = climb->length = climb->dots = 0;
}

static long text_step(__u32 step __attribute__((unused)), struct climb **held)
{
    struct climb *climb = *held;
    char letter = climb->text[masked(--climb->cursor, PATH_MAX)];
    if (letter == '/') {
        climb_end_name(climb);
        return 0;
    }
    climb->digest = name_digest_add(climb->digest, letter);
    climb->length++;
    climb->dots += letter == '.';
    return 0;
}

/* `size` is what the helper that filled `text` returned. */
static __always_inline void climb_text(struct climb *climb, long size)
{
    struct climb *held = climb;
    climb->cursor = size > 0 ? size - 1 : 0;
    bpf_loop(climb->cursor, text_step, &held, 0);
    climb_end_name(climb);
}

static long folder_step(__u32 step __attribute__((unused)), struct climb **held)
{
    struct climb *climb = *held;
    struct dentry *dentry = climb->dentry;
    struct mount *mount = climb->mount;
    if (dentry == BPF_CORE_READ(mount, mnt.mnt_root)) {
        climb->dentry = BPF_CORE_READ(mount, mnt_mountpoint);
        climb->mount = BPF_CORE_READ(mount, mnt_parent);
        return climb->mount == mount;
    }
    const void *name = BPF_CORE_READ(dentry, d_name.name);
    climb_text(climb, bpf_probe_read_kernel_str(climb->text, NAME_MAX + 1, name));
    climb->dentry = BPF_CORE_READ(dentry, d_parent);
    return climb->dentry == dentry;
}

static __always_inline void climb_folders(struct climb *climb, const struct path *from)
{
    struct climb *held = climb;
    climb->dentry = BPF_CORE_READ(from, dentry);
    climb->mount = (void *)BPF_CORE_READ(from, mnt) - bpf_core_field_offset(struct mount, mnt);
    bpf_loop(PATH_MAX, folder_step, &held, 0);
}

static __always_inline bool climb_passed(const struct climb *climb,
                                         const volatile struct file_place *place)
{
    for (__u32 level = 0; level < PLACE_DEPTH && level < place->depth; level++)
        if (climb->names[masked(climb->depth - 1 - level, PLACE_DEPTH)] != place->names[level])
            return false;
    return climb->depth >= place->depth;
}
