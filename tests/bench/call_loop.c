/* call_loop CALL COUNT: makes one system call over and over, and prints the nanoseconds that each
 * took and how many failed. CALL is `pwrite64` (a byte to /dev/null) or `getppid`. With a third
 * argument it first waits for a line of input. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/clock.h"

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (count <= 0 || sink < 0 || (argc > 3 && getchar() == EOF))
        return 2;
    long number = strcmp(argv[1], "pwrite64") == 0 ? SYS_pwrite64 : SYS_getppid;
    long failures = 0;
    Instant start = clock_now();
    for (long made = 0; made < count; made++)
        failures += syscall(number, sink, "", 1, 0) < 0;
    printf("%.1f %ld\n", (double)(clock_now() - start) / (double)count, failures);
    return 0;
}
