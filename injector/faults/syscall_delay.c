#include "injector/faults/faults.h"
#include "injector/syscalls/means.h"

static const Param params[] = {
    {.type = &param_include, .offset = offsetof(SyscallSettings, delay), .table = delay_params},
    PARAM_INCLUDE(syscall_params),
    {0},
};

static bool validate(void *untyped, const Node *step, GError **error)
{
    const SyscallSettings *settings = untyped;
    return delay_check(&settings->delay, step, error) && syscall_validate(untyped, step, error);
}

const FaultKind syscall_delay_kind = {
    .name = "syscall.delay",
    .summary = "Hold system calls of the target before they are made",
    .params = params,
    .settings_size = sizeof(SyscallSettings),
    .validate = validate,
    .methods = &syscall_methods,
};
