/* The few fields of the kernel's own structures that the file programs read. libbpf finds their
 * offsets on loading. The registers are those of x86-64, so elsewhere the programs do not load. */
#pragma once

#include <linux/types.h>

#define RELOCATED __attribute__((preserve_access_index))

struct qstr {
    const unsigned char *name;
} RELOCATED;

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
} RELOCATED;

struct vfsmount {
    struct dentry *mnt_root;
} RELOCATED;

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
} RELOCATED;

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
} RELOCATED;

struct super_block {
    unsigned long s_magic;
} RELOCATED;

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
} RELOCATED;

struct file {
    struct path f_path;
    struct inode *f_inode;
} RELOCATED;

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
} RELOCATED;

struct files_struct {
    struct fdtable *fdt;
} RELOCATED;

struct fs_struct {
    struct path pwd;
} RELOCATED;

struct thread_info {
    __u32 status;
} RELOCATED;

/* In `status`, during a call of the 32-bit table. */
enum { TS_COMPAT = 2 };

struct task_struct {
    struct thread_info thread_info;
    int tgid;
    struct task_struct *group_leader;
    char comm[16];
    struct fs_struct *fs;
    struct files_struct *files;
} RELOCATED;

struct pt_regs {
    unsigned long ax, orig_ax, di, si, dx;
} RELOCATED;
