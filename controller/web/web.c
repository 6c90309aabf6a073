#include "controller/web/web.h"

#include <web_files.h>

#define EMBED(symbol, name, path)                                                                  \
    __asm__(".pushsection .rodata\n" #symbol ": .incbin \"" path "\"\n" #symbol "_end: .byte 0\n"  \
            ".popsection");                                                                        \
    extern const char(symbol)[], symbol##_end[];
WEB_FILES(EMBED)

#define LIST(symbol, name, path) {name, symbol, symbol##_end},
static const struct {
    const char *name, *start, *end;
} files[] = {WEB_FILES(LIST)};

GBytes *web_file(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        if (g_str_equal(files[i].name, name))
            return g_bytes_new_static(files[i].start,
                                      (guintptr)files[i].end - (guintptr)files[i].start);
    return NULL;
}

char *web_files_join(const char *first, const char *second, const char *ending)
{
    g_autoptr(GBytes) head = web_file(first);
    g_autoptr(GBytes) tail = web_file(second);
    return g_strjoin("\n", g_bytes_get_data(head, NULL), g_bytes_get_data(tail, NULL), ending,
                     NULL);
}
