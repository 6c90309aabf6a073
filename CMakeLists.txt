cmake_minimum_required(VERSION 3.25)
project(squall VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

add_compile_options(-Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes
                    -Wmissing-prototypes -fstack-protector-strong)
add_compile_definitions(_GNU_SOURCE SQUALL_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
pkg_check_modules(BASE REQUIRED IMPORTED_TARGET glib-2.0 jansson yaml-0.1 libevent_core
                  libnats libcrypto>=3)
pkg_check_modules(KERNEL REQUIRED IMPORTED_TARGET libbpf>=1.0 libnl-route-3.0 libevent_extra
                  libseccomp)
pkg_check_modules(CONTROL REQUIRED IMPORTED_TARGET sqlite3 libevent_openssl)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(PCRE REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(INTERCEPT REQUIRED IMPORTED_TARGET libnghttp2 openssl>=3)

include(cmake/fuzz.cmake)
include(cmake/sanitize.cmake)
include(cmake/bpf.cmake)
include(cmake/embed.cmake)
include(cmake/llhttp.cmake)

# Each top folder is one library, which links only what it may use.
function(squall_part name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/cli/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

squall_part(common PkgConfig::BASE m)
squall_part(probes common PkgConfig::CURL PkgConfig::PCRE resolv)
squall_part(injector common skeletons llhttp PkgConfig::KERNEL PkgConfig::INTERCEPT resolv)
squall_part(agent injector probes)
squall_part(controller probes injector PkgConfig::CONTROL csv)
squall_part(cli controller agent)

add_executable(squall cli/main.c)
target_link_libraries(squall PRIVATE cli)
target_link_options(squall PRIVATE -pie LINKER:-z,relro,-z,now)
# The sanitizers do not see into glibc's checked functions.
if(NOT SQUALL_FUZZ AND NOT SQUALL_SANITIZE)
  foreach(part llhttp common probes injector agent controller cli squall)
    target_compile_options(${part} PRIVATE -D_FORTIFY_SOURCE=2 -fstack-clash-protection)
  endforeach()
endif()

include(cmake/packaging/install.cmake)

include(CTest)
if(BUILD_TESTING)
  include(cmake/tests.cmake)
endif()
