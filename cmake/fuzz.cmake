# Each tests/fuzz/NAME_fuzz.c is a libFuzzer program. Other C files beside it are their helpers.
option(SQUALL_FUZZ "Build the fuzzers, with clang, in a build folder of their own" OFF)

if(SQUALL_FUZZ)
  add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer -fno-sanitize-recover=all
                      -fsanitize=fuzzer-no-link,address,undefined)
  add_link_options(-fsanitize=fuzzer,address,undefined)
endif()
