#include "injector/syscalls/ptrace/registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "injector/targets/process.h"
#include "injector/targets/status.h"

typedef struct user_regs_struct Registers;

static bool registers_move(int request, pid_t thread, Registers *registers)
{
    return ptrace(request, thread, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) == 0;
}

#if defined(__x86_64__)

/* From the kernel's errno.h, which is not exported. */
#define ERESTARTNOHAND 514

static void registers_set_number(pid_t thread, long number)
{
    ptrace(PTRACE_POKEUSER, thread, offsetof(Registers, orig_rax), number);
}

static void registers_set_fourth(pid_t thread, uint64_t argument)
{
    ptrace(PTRACE_POKEUSER, thread, offsetof(Registers, r10), argument);
}

void registers_set_result(pid_t thread, long result)
{
    ptrace(PTRACE_POKEUSER, thread, offsetof(Registers, rax), result);
}

void registers_foresee(G_GNUC_UNUSED SystemCall *call)
{
}

bool registers_show_interruption(SystemCall *call)
{
    Registers now = {0};
    if (!registers_move(PTRACE_GETREGSET, call->thread, &now) || (long)now.rax != -EINTR)
        return false;
    *call = (SystemCall){
        call->thread, (int)now.orig_rax, {now.rdi, now.rsi, now.rdx, now.r10, now.r8, now.r9}};
    return true;
}

void registers_repeat_call(const SystemCall *call)
{
    registers_set_result(call->thread, -ERESTARTNOHAND);
    /* The kernel acts on that code only while it looks for signals, which this makes it do. */
    ptrace(PTRACE_INTERRUPT, call->thread, 0, 0);
}

#else

#define INSTRUCTION_SIZE 4

static void registers_set(pid_t thread, int index, uint64_t value, unsigned rewind)
{
    Registers now = {0};
    if (!registers_move(PTRACE_GETREGSET, thread, &now))
        return;
    now.regs[index] = value;
    now.pc -= rewind;
    registers_move(PTRACE_SETREGSET, thread, &now);
}

static void registers_set_number(pid_t thread, int number)
{
    ptrace(PTRACE_SETREGSET, thread, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number});
}

static void registers_set_fourth(pid_t thread, uint64_t argument)
{
    registers_set(thread, 3, argument, 0);
}

void registers_set_result(pid_t thread, long result)
{
    registers_set(thread, 0, (uint64_t)result, 0);
}

/* The result overwrites the first argument. */
void registers_foresee(SystemCall *call)
{
    g_autoptr(GString) line = pid_read_file(call->thread, "syscall");
    call->number = -1;
    if (!line || !g_ascii_isdigit(*line->str))
        return;
    char *rest;
    call->number = (int)strtol(line->str, &rest, 10);
    for (size_t index = 0; index < G_N_ELEMENTS(call->arguments); index++)
        call->arguments[index] = strtoull(rest, &rest, 16);
}

bool registers_show_interruption(SystemCall *call)
{
    Registers now = {0};
    return registers_move(PTRACE_GETREGSET, call->thread, &now) && (long)now.regs[0] == -EINTR &&
           (long)now.regs[8] == call->number &&
           memcmp(now.regs + 1, call->arguments + 1, 5 * sizeof *now.regs) == 0;
}

/* The first stop comes after the kernel has decided whether to restart, so it is done by hand. */
void registers_repeat_call(const SystemCall *call)
{
    ThreadStatus status = thread_status(call->thread);
    if (status.state && !(status.pending & status.caught))
        registers_set(call->thread, 0, call->arguments[0], INSTRUCTION_SIZE);
}

#endif

/* A cancelled call becomes an rt_sigprocmask with the wrong size of mask, which does nothing.
 * The number -1 would not do: the target's seccomp filter sees it, and systemd's then kills. Nor
 * would a call that succeeds, whose result would pass for the real one if the agent died. */
#define MASK_SIZE 8

void registers_cancel_call(const SystemCall *call)
{
    if (call->arguments[3] == MASK_SIZE)
        registers_set_fourth(call->thread, 0);
    registers_set_number(call->thread, SYS_rt_sigprocmask);
}

void registers_fail_call(const SystemCall *call, int error)
{
    if (call->arguments[3] == MASK_SIZE)
        registers_set_fourth(call->thread, MASK_SIZE);
    registers_set_result(call->thread, -error);
}
