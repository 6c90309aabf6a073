# Builds everything under ASan and UBSan, for `./dev sanitize`.
option(SQUALL_SANITIZE "Build with ASan and UBSan" OFF)

if(SQUALL_SANITIZE)
  # Optimising would double the time of the build, and hide some reads from the sanitizers.
  add_compile_options(-O0 -g1 -fsanitize=address,undefined,float-cast-overflow
                      -fno-sanitize-recover=all)
  # As a shared library beside ASan's, gcc's UBSan ignores log_path.
  add_link_options(-fsanitize=address,undefined -static-libasan -static-libubsan)
  add_library(sanitizer_options OBJECT tests/harness/sanitizer_options.c)
  target_compile_options(sanitizer_options PRIVATE -fno-sanitize=all)
  link_libraries(sanitizer_options)
else()
  # Only so that the linters find its flags.
  add_library(sanitizer_options OBJECT EXCLUDE_FROM_ALL tests/harness/sanitizer_options.c)
endif()
