/* The descriptor of each fault kind. */
#pragma once

#include "injector/fault.h"

extern const FaultKind net_delay_kind;
extern const FaultKind net_loss_kind;
extern const FaultKind net_corrupt_kind;
extern const FaultKind net_duplicate_kind;
extern const FaultKind net_reorder_kind;
extern const FaultKind net_rate_kind;
extern const FaultKind net_partition_kind;
extern const FaultKind net_refuse_kind;
extern const FaultKind net_reset_kind;
extern const FaultKind dns_error_kind;
extern const FaultKind dns_delay_kind;
extern const FaultKind http_error_kind;
extern const FaultKind http_delay_kind;
extern const FaultKind http_lose_kind;
extern const FaultKind http_duplicate_kind;
extern const FaultKind grpc_error_kind;
extern const FaultKind grpc_delay_kind;
extern const FaultKind tls_certificate_kind;
extern const FaultKind syscall_error_kind;
extern const FaultKind syscall_delay_kind;
extern const FaultKind process_kill_kind;
extern const FaultKind process_pause_kind;
extern const FaultKind cpu_load_kind;
extern const FaultKind memory_load_kind;
extern const FaultKind disk_load_kind;
extern const FaultKind disk_fill_kind;
