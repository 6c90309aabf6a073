# Debian 12 has llhttp only as C sources, in node-llhttp.
find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED)
find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp REQUIRED)

add_library(llhttp STATIC ${LLHTTP_SOURCES}/llhttp.c ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c)
target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADERS})
target_compile_options(llhttp PRIVATE -w)

# Otherwise it takes any two bytes for the line break after a chunk.
target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
