/* The registers of a thread that is stopped for its tracer: all that depends on the architecture.
 * Nothing here reports a failure, since the only cause is a death that `wait` will tell of. */
#pragma once

#include <linux/audit.h>

#include "injector/syscalls/trap.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#error "system calls can be traced only on x86-64 and aarch64"
#endif

/* At a call's entry: sees that it is not made, and fails. */
void registers_cancel_call(const SystemCall *call);

/* At the exit of a cancelled call. */
void registers_fail_call(const SystemCall *call, int error);

/* At a call's exit. */
void registers_set_result(pid_t thread, long result);

/* Just before a thread's first interruption: notes what its registers will no longer show. */
void registers_foresee(SystemCall *call);

/* At the stop that follows: whether it broke off a call with EINTR. If so, `call` is that one. */
bool registers_show_interruption(SystemCall *call);

/* After a call has returned EINTR: has it made again, unless a signal handler is to run. */
void registers_repeat_call(const SystemCall *call);
