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
extern const FaultKind process_kill_kind;
