/* For functions that take arguments as printf does. */
#pragma once

#include <glib.h>

/* In a function whose last named parameter is `format`: the text that it and the rest make. */
#define TEXT_OF(format)                                                                            \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        char *formatted = g_strdup_vprintf(format, arguments);                                     \
        va_end(arguments);                                                                         \
        formatted;                                                                                 \
    })
