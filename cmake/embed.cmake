# Puts the files of controller/web, and Debian's dygraphs, into the program: see web.h there.
find_path(DYGRAPHS dygraph.min.js PATHS /usr/share/javascript/dygraphs REQUIRED)
find_file(DYGRAPHS_LICENCE copyright PATHS /usr/share/doc/libjs-dygraphs REQUIRED NO_DEFAULT_PATH)

set(web_dir ${PROJECT_BINARY_DIR}/web)
file(GLOB web_files CONFIGURE_DEPENDS controller/web/*)
list(FILTER web_files EXCLUDE REGEX "(/\\.[^/]*|\\.[ch]|~)$")

# Leaves an unchanged file alone, so that nothing is built again for it.
function(web_generate name content)
  file(WRITE ${web_dir}/${name}.new "${content}")
  file(COPY_FILE ${web_dir}/${name}.new ${web_dir}/${name} ONLY_IF_DIFFERENT)
endfunction()

# Each report is a copy of dygraphs, and so carries its notice. Source maps would be fetched.
file(READ ${DYGRAPHS_LICENCE} licence)
set(notice_js "/*! ${licence}*/\n")
set(notice_css "/*! dygraphs, under the MIT licence: its notice is at the head of its script. */\n")
foreach(type js css)
  set(source ${DYGRAPHS}/dygraph.min.${type})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REGEX REPLACE "/[/*]# sourceMappingURL=[^\n]*" "" text "${text}")
  web_generate(dygraph.${type} "${notice_${type}}${text}")
  list(APPEND web_files ${web_dir}/dygraph.${type})
endforeach()

set(rows "")
foreach(path ${web_files})
  cmake_path(GET path FILENAME name)
  string(MAKE_C_IDENTIFIER "embedded_${name}" symbol)
  string(APPEND rows " \\\n    ROW(${symbol}, \"${name}\", \"${path}\")")
endforeach()
web_generate(web_files.h "#define WEB_FILES(ROW)${rows}\n")
set_source_files_properties(controller/web/web.c PROPERTIES
                            INCLUDE_DIRECTORIES ${web_dir} OBJECT_DEPENDS "${web_files}")
