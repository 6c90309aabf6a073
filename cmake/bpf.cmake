# Compiles each kernel/NAME.bpf.c and embeds it in a skeleton, included as <NAME.skel.h>.
find_program(CLANG clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

set(skeleton_dir ${PROJECT_BINARY_DIR}/skeletons)
file(MAKE_DIRECTORY ${skeleton_dir})
file(GLOB bpf_sources CONFIGURE_DEPENDS kernel/*.bpf.c)
file(GLOB bpf_headers CONFIGURE_DEPENDS kernel/*.h)

add_library(skeletons INTERFACE)
target_include_directories(skeletons SYSTEM INTERFACE ${skeleton_dir})

foreach(source ${bpf_sources})
  cmake_path(GET source STEM name)
  set(stem ${skeleton_dir}/${name})
  # Linking the object drops its DWARF and keeps its BTF.
  add_custom_command(
    OUTPUT ${stem}.skel.h
    COMMAND ${CLANG} -target bpf -mcpu=v3 -O2 -g -Wall -Wextra -Werror
            -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -I${PROJECT_SOURCE_DIR}
            -idirafter /usr/include/${CMAKE_LIBRARY_ARCHITECTURE} -c ${source} -o ${stem}.debug.o
    COMMAND ${BPFTOOL} gen object ${stem}.o ${stem}.debug.o
    COMMAND ${BPFTOOL} gen skeleton ${stem}.o name ${name}_bpf > ${stem}.skel.h
    DEPENDS ${source} ${bpf_headers})
  add_custom_target(${name}_skeleton DEPENDS ${stem}.skel.h)
  add_dependencies(skeletons ${name}_skeleton)
endforeach()
