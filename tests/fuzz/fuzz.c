#include "tests/fuzz/fuzz.h"

#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/clock.h"

#define NOBODY 65534

/* Time stands still, so that an input takes the same path however busy the machine is. This
 * replaces libc's function for libevent too. libFuzzer keeps its limits by the real-time clock,
 * which it also reads on a signal: that must not count as coverage. */
__attribute__((no_sanitize("coverage"))) int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    if (clock_id != CLOCK_MONOTONIC && clock_id != CLOCK_MONOTONIC_COARSE)
        return (int)syscall(SYS_clock_gettime, clock_id, tp);
    *tp = (struct timespec){.tv_sec = HOUR / SECOND};
    return 0;
}

gint64 g_get_real_time(void)
{
    return (gint64)SOME_DAY * G_USEC_PER_SEC;
}

/* In a user namespace there may be no other user to become. */
static void root_give_up(void)
{
    if (geteuid() == 0 && (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0))
        g_printerr("still root: %s\n", g_strerror(errno));
    /* The leak checker traces this process. */
    prctl(PR_SET_DUMPABLE, 1);
}

/* libFuzzer saves the input on SIGABRT, but not on SIGSYS. */
static void on_forbidden_call(G_GNUC_UNUSED int number)
{
    abort();
}

static void calls_forbid(void)
{
    static const int calls[] = {SCMP_SYS(socket), SCMP_SYS(connect),           SCMP_SYS(bind),
                                SCMP_SYS(kill),   SCMP_SYS(pidfd_send_signal), SCMP_SYS(bpf)};
    sigaction(SIGSYS, &(struct sigaction){.sa_handler = on_forbidden_call}, NULL);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        g_assert_cmpint(seccomp_rule_add(filter, SCMP_ACT_TRAP, calls[i], 0), ==, 0);
    g_assert_cmpint(seccomp_load(filter), ==, 0);
    seccomp_release(filter);
}

int LLVMFuzzerInitialize(G_GNUC_UNUSED int *argc, G_GNUC_UNUSED char ***argv)
{
    root_give_up();
    calls_forbid();
    json_object_seed(1);
    g_random_set_seed(1);
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    return 0;
}

static bool byte_is_wordy(uint8_t byte)
{
    return g_ascii_isalnum(byte) || byte == '_';
}

/* The word around a byte, which may be empty. */
static Input word_draw(const uint8_t *data, size_t size, GRand *random)
{
    size_t from = (size_t)g_rand_int_range(random, 0, (int)size), to = from;
    while (from > 0 && byte_is_wordy(data[from - 1]))
        from--;
    while (to < size && byte_is_wordy(data[to]))
        to++;
    return (Input){(const char *)data + from, to - from};
}

/* Most changes of a byte only break the YAML or JSON. So one change in three replaces a whole word,
 * with another of the input or with a value at some edge. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    if (size == 0 || seed % 3 != 0)
        return LLVMFuzzerMutate(data, size, room);
    g_auto(GStrv) edges =
        g_strsplit("0 1 -1 65536 2147483647 4294967296 9223372036854775807 -9223372036854775808 "
                   "1e308 1e-320 0s 1ns 1000d null true [] {} \"\"",
                   " ", -1);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    const char *edge = edges[g_rand_int_range(random, 0, (int)g_strv_length(edges))];
    Input old = word_draw(data, size, random);
    Input new =
        g_rand_boolean(random) ? word_draw(data, size, random) : (Input){edge, strlen(edge)};
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    g_string_erase(text, old.at - (const char *)data, (gssize)old.length);
    g_string_insert_len(text, old.at - (const char *)data, new.at, (gssize) new.length);
    memcpy(data, text->str, MIN(text->len, room));
    return MIN(text->len, room);
}

uint8_t input_take_byte(Input *input)
{
    if (input->length == 0)
        return 0;
    input->length--;
    return (uint8_t)*input->at++;
}

Input input_take_until(Input *input, const char *mark)
{
    const char *found = memmem(input->at, input->length, mark, strlen(mark));
    Input part = {input->at, found ? (size_t)(found - input->at) : input->length};
    size_t used = part.length + (found ? strlen(mark) : 0);
    *input = (Input){input->at + used, input->length - used};
    return part;
}

char *input_text(Input input)
{
    return g_strndup(input.at, input.length);
}

void check_outcome(bool succeeded, const GError *error)
{
    g_assert_true(succeeded == !error);
    if (error && (!*error->message || !g_utf8_validate(error->message, -1, NULL) ||
                  strchr(error->message, '\x1b')))
        g_error("this message is not fit to show: %s", g_strescape(error->message, NULL));
}

void socket_pair_open(int type, int ends[2])
{
    g_assert_no_errno(socketpair(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends));
}
