pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# Each tests/FOLDER/NAME_test.c is a program. Other C files beside it are its helpers.
function(squall_tests folder part)
  cmake_path(GET folder FILENAME group)
  file(GLOB tests CONFIGURE_DEPENDS tests/${folder}/*_test.c)
  file(GLOB helpers CONFIGURE_DEPENDS tests/${folder}/*.c)
  list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
  set(libraries ${part} PkgConfig::CMOCKA)
  if(helpers)
    add_library(${group}_helpers STATIC ${helpers})
    target_link_libraries(${group}_helpers PUBLIC ${libraries})
    set(libraries ${group}_helpers)
  endif()
  foreach(source ${tests})
    cmake_path(GET source STEM name)
    add_executable(${group}_${name} ${source})
    target_link_libraries(${group}_${name} PRIVATE ${libraries})
    set_target_properties(${group}_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    add_test(NAME ${folder}/${name} COMMAND ${group}_${name})
    string(APPEND programs "${folder}/${name} $<TARGET_FILE:${group}_${name}>\n")
  endforeach()
  set(programs "${programs}" PARENT_SCOPE)
endfunction()

foreach(part common probes injector agent controller cli)
  squall_tests(unit/${part} ${part})
endforeach()
squall_tests(bpf injector)

add_executable(bench_unmatched tests/bench/unmatched.c)
target_link_libraries(bench_unmatched PRIVATE bpf_helpers)
set_target_properties(bench_unmatched PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)

add_executable(bench_crowd tests/bench/crowd.c)
target_link_libraries(bench_crowd PRIVATE common)
set_target_properties(bench_crowd PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)

add_executable(bench_call_loop tests/bench/call_loop.c)
target_compile_options(bench_call_loop PRIVATE -fno-sanitize=all)
target_link_options(bench_call_loop PRIVATE -static -fno-sanitize=all)
set_target_properties(bench_call_loop PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)

# tests/run.py runs these itself, to count their cases and to leave no file in the build folder.
file(GENERATE OUTPUT cmocka-programs.txt CONTENT "${programs}")

# What the linters need before they can read the source.
add_custom_target(generated)
add_dependencies(generated skeletons)

# The agent's tests add a fault kind of their own, and see when the injector warms and rests.
foreach(symbol fault_spec_load injector_recover injector_warm injector_rest)
  target_link_options(agent_helpers INTERFACE LINKER:--wrap=${symbol})
endforeach()
