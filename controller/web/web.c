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

char *web_files_join(const char *const *names, const char *ending)
{
    GString *text = g_string_new(NULL);
    for (; *names; names++) {
        g_autoptr(GBytes) file = web_file(*names);
        g_string_append(text, g_bytes_get_data(file, NULL));
        g_string_append_c(text, '\n');
    }
    return g_string_free(g_string_append(text, ending), FALSE);
}
