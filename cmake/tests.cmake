pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

# tests/unit/PART/NAME_test.c tests that part. Other C files beside it are its helpers.
foreach(part common probes injector agent controller cli)
  file(GLOB tests CONFIGURE_DEPENDS tests/unit/${part}/*_test.c)
  file(GLOB helpers CONFIGURE_DEPENDS tests/unit/${part}/*.c)
  list(FILTER helpers EXCLUDE REGEX "_test\\.c$")
  set(libraries ${part} PkgConfig::CMOCKA)
  if(helpers)
    add_library(${part}_helpers STATIC ${helpers})
    target_link_libraries(${part}_helpers PUBLIC ${libraries})
    set(libraries ${part}_helpers)
  endif()
  foreach(source ${tests})
    cmake_path(GET source STEM name)
    add_executable(${part}_${name} ${source})
    target_link_libraries(${part}_${name} PRIVATE ${libraries})
    set_target_properties(${part}_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    add_test(NAME unit/${part}/${name} COMMAND ${part}_${name})
    string(APPEND programs "unit/${part}/${name} $<TARGET_FILE:${part}_${name}>\n")
  endforeach()
endforeach()

# tests/run.py runs these itself, to count their cases and to leave no file in the build folder.
file(GENERATE OUTPUT cmocka-programs.txt CONTENT "${programs}")

# What the linters need before they can read the source.
add_custom_target(generated)
add_dependencies(generated skeletons)

# The agent's tests add a fault kind of their own, and see when the injector warms and rests.
foreach(symbol fault_spec_load injector_recover injector_warm injector_rest)
  target_link_options(agent_helpers INTERFACE LINKER:--wrap=${symbol})
endforeach()
