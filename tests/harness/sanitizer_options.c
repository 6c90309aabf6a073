/* The settings of a sanitized build. They are compiled in, since a process that is started through
 * ssh or with a clean environment must report too. They go to a file, since a daemon's stderr goes
 * unread: sanitizers.py looks there. */
#define REPORT_TO_FILE "log_path=/dev/shm/sanitizer"

const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/* To time its releases the allocator would read the clock, which hangs in libfaketime. */
const char *__asan_default_options(void)
{
    return REPORT_TO_FILE ":detect_stack_use_after_return=1:handle_abort=1"
                          ":allocator_release_to_os_interval_ms=-1";
}

const char *__ubsan_default_options(void)
{
    return REPORT_TO_FILE ":print_stacktrace=1";
}
