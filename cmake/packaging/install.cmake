# What `cmake --install` installs, under any prefix. debian.cmake makes a package of it.
include(GNUInstallDirs)
find_program(PYTHON python3 HINTS /usr/bin REQUIRED)
find_file(LLHTTP_LICENCE copyright PATHS /usr/share/doc/node-llhttp REQUIRED NO_DEFAULT_PATH)

set(packaging ${CMAKE_CURRENT_LIST_DIR})
set(manual_dir ${PROJECT_BINARY_DIR}/manual)
set(catalogue_dir ${CMAKE_INSTALL_DATADIR}/squall/experiments)

file(GLOB templates CONFIGURE_DEPENDS ${packaging}/templates/*)
add_custom_command(
  OUTPUT ${manual_dir}/copyright
  COMMAND ${PYTHON} -B ${packaging}/manual.py $<TARGET_FILE:squall> ${manual_dir}
          ${LLHTTP_LICENCE} ${DYGRAPHS_LICENCE}
  DEPENDS squall ${packaging}/manual.py ${templates} LICENSE
  COMMENT "Generating the man pages and completions")
add_custom_target(manual ALL DEPENDS ${manual_dir}/copyright)

# Replaces `old`, in the installed files that match `pattern`, with `lead` and the full name of the
# installed `path`. The prefix is known only when `cmake --install` runs.
function(install_naming pattern old lead path)
  string(CONFIGURE [[
    cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
    set(pattern "@pattern@")
    set(path "@path@")
    cmake_path(ABSOLUTE_PATH pattern BASE_DIRECTORY "${prefix}/")
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY "${prefix}/")
    if(path MATCHES " ")
      set(path "\"${path}\"")
    endif()
    file(GLOB files "$ENV{DESTDIR}${pattern}")
    foreach(file IN LISTS files)
      file(READ "${file}" text)
      string(REPLACE "@old@" "@lead@${path}" text "${text}")
      file(WRITE "${file}" "${text}")
    endforeach()]] code @ONLY)
  install(CODE "${code}")
endfunction()

install(TARGETS squall)
install(DIRECTORY ${manual_dir}/man1 ${manual_dir}/man5 TYPE MAN)
install(FILES ${manual_dir}/squall.bash RENAME squall
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES ${manual_dir}/squall.zsh RENAME _squall
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES ${manual_dir}/policy.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/squall)
install(FILES ${manual_dir}/copyright README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

file(GLOB units CONFIGURE_DEPENDS ${packaging}/*.service)
install(FILES ${units} DESTINATION lib/systemd/system)
install_naming(lib/systemd/system/squall-*.service ExecStart=squall ExecStart=
               ${CMAKE_INSTALL_BINDIR}/squall)

# The demo and the shop need the tests' harness, so they stay in the checkout.
install(DIRECTORY experiments/ DESTINATION ${catalogue_dir}
        REGEX "/experiments/(demo|shop)$|/__pycache__$|\\.py$" EXCLUDE)
install(PROGRAMS experiments/payments/compare_stores.py DESTINATION ${catalogue_dir}/payments)
install_naming(${catalogue_dir}/payments/*.yaml "compare: experiments/payments/compare_stores.py"
               "compare: " ${catalogue_dir}/payments/compare_stores.py)

include(${packaging}/debian.cmake)
