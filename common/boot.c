#include "common/boot.h"

char *boot_id_read(GError **error)
{
    char *text = NULL;
    if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &text, NULL, error))
        return NULL;
    return g_strstrip(text);
}

Duration boot_age(void)
{
    struct timespec age;
    clock_gettime(CLOCK_BOOTTIME, &age);
    return age.tv_sec * SECOND + age.tv_nsec;
}
