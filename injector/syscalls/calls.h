/* System calls, by name and by group. */
#pragma once

#include "common/params.h"

/* Above the number of any call of the native architecture. */
#define CALL_NUMBERS 1024

typedef enum {
    GROUP_FILE_READ,
    GROUP_FILE_WRITE,
    GROUP_SYNC,
    GROUP_OPEN,
    GROUP_NETWORK,
    GROUP_NONE,
} CallGroup;

/* One item of `calls`. */
typedef struct {
    CallGroup group;
    int number; /* with GROUP_NONE */
} CallChoice;

extern const ParamType param_call; /* CallChoice */

/* What a call must act on to be chosen, as bits. */
typedef enum { ON_ANYTHING = 1 << 0, ON_FILE = 1 << 1, ON_SOCKET = 1 << 2 } CallCondition;

/* Where a call names its file: the index of an argument, or -1. With both, the descriptor is the
 * folder that a relative path starts from. */
typedef struct {
    int8_t descriptor, path;
} FileArguments;

typedef struct {
    uint8_t conditions; /* 0 if it is not chosen */
    FileArguments file;
} CallEntry;

typedef struct {
    CallEntry entries[CALL_NUMBERS];
} CallSet;

/* `choices` holds CallChoice. */
void call_set_fill(CallSet *set, const GArray *choices);

/* Whether any of the calls that it stands for names a file. */
bool call_choice_has_file(CallChoice choice);

char *call_choice_name(CallChoice choice);
