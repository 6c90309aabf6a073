/* What every fuzzer shares. Before the first input it gives up root, and from then on it dies if it
 * tries to open a socket, signal a process or call BPF. Its clocks stand still, and its random
 * numbers are always the same. */
#pragma once

#include <stdint.h>

#include "common/cleanup.h"
#include "common/error.h"

#define SOME_DAY 1900000000

/* libFuzzer's names. Each fuzzer defines the first. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerInitialize(int *argc, char ***argv);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/* Defines what the linker puts in a function's place, if cmake/fuzz.cmake names it. */
#define STAND_IN(type, name, ...)                                                                  \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

/* What is left to read. */
typedef struct {
    const char *at;
    size_t length;
} Input;

/* 0 at the end. */
uint8_t input_take_byte(Input *input);

/* Up to the next `mark`, which is dropped; or all the rest. */
Input input_take_until(Input *input, const char *mark);

/* A copy, as far as the first NUL. */
char *input_text(Input input);

/* Aborts unless there is either a result or an error, whose message is fit for a terminal. */
void check_outcome(bool succeeded, const GError *error);

/* Both ends are close-on-exec, and do not block. */
void socket_pair_open(int type, int ends[2]);
