#include "injector/faults/faults.h"
#include "injector/syscalls/means.h"

static const Param params[] = {
    {"errno", &param_errno, offsetof(SyscallSettings, error), "the error that each call gives",
     .fallback = "EIO"},
    PARAM_INCLUDE(syscall_params),
    {0},
};

const FaultKind syscall_error_kind = {
    .name = "syscall.error",
    .summary = "Fail system calls of the target, without making them",
    .params = params,
    .settings_size = sizeof(SyscallSettings),
    .validate = syscall_validate,
    .methods = &syscall_methods,
};
