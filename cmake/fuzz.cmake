# Each tests/fuzz/NAME_fuzz.c is a libFuzzer program. Other C files beside it are their helpers.
option(SQUALL_FUZZ "Build the fuzzers, with clang, in a build folder of their own" OFF)

if(SQUALL_FUZZ)
  add_compile_options(-O1 -gline-tables-only -fno-omit-frame-pointer -fno-sanitize-recover=all
                      -fsanitize=fuzzer-no-link,address,undefined)
  # Unlike gcc, clang warns of a variable that only has a cleanup, and of a short initialiser.
  add_compile_options(-Wno-unused-variable -Wno-missing-field-initializers)
  add_link_options(-fsanitize=fuzzer,address,undefined)
endif()

file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
if(NOT SQUALL_FUZZ)
  # Never built: it tells the linters how to read these files.
  add_library(fuzz_lint OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_lint PRIVATE controller)
  return()
endif()

add_library(fuzz_common OBJECT tests/fuzz/fuzz.c)
target_link_libraries(fuzz_common PUBLIC common seccomp)

function(squall_fuzzer name)
  add_executable(${name}_fuzz tests/fuzz/${name}_fuzz.c)
  target_link_libraries(${name}_fuzz PRIVATE fuzz_common ${ARGN})
endfunction()

add_library(fuzz_stage OBJECT tests/fuzz/stage.c)
target_link_libraries(fuzz_stage PUBLIC injector)
foreach(symbol outpost_socket outpost_forge outpost_forge_refusal outpost_ref outpost_unref
        rule_hears connect bind setsockopt bpf_map__fd ring_buffer__new ring_buffer__free)
  target_link_options(fuzz_stage INTERFACE LINKER:--wrap=${symbol})
endforeach()

file(GLOB simulation_sources CONFIGURE_DEPENDS tests/unit/controller/*.c)
list(FILTER simulation_sources EXCLUDE REGEX "_test\\.c$")
add_library(fuzz_simulation STATIC ${simulation_sources})
target_link_libraries(fuzz_simulation PUBLIC controller cmocka)
foreach(symbol runner_on_message runner_on_request runner_on_sample)
  target_link_options(fuzz_simulation INTERFACE LINKER:--wrap=${symbol})
endforeach()

squall_fuzzer(condition controller)
squall_fuzzer(cron controller)
squall_fuzzer(dns fuzz_stage)
squall_fuzzer(experiment controller)
squall_fuzzer(http fuzz_stage)
squall_fuzzer(journal injector)
squall_fuzzer(metrics probes)
squall_fuzzer(protocol fuzz_simulation)
squall_fuzzer(units common)
squall_fuzzer(worksheet controller)

get_directory_property(fuzzers BUILDSYSTEM_TARGETS)
list(FILTER fuzzers INCLUDE REGEX "_fuzz$")
add_custom_target(fuzzers DEPENDS ${fuzzers})
