# The Debian package: see docs/install.md. staging.cmake adds what is Debian's alone.
set(SQUALL_MAINTAINER "The Squall authors <squall@maintainers.invalid>"
    CACHE STRING "The Maintainer field of the package")

set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${packaging}/staging.cmake)
set(CPACK_PACKAGE_CONTACT ${SQUALL_MAINTAINER})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "chaos engineering for running Linux services")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Squall slows, fails, cuts off and kills the dependencies of a running service,
with no change to the service. It watches the service meanwhile, aborts when a
limit is broken, and gives a verdict. An experiment runs on one host, over SSH,
or on a fleet.

It needs root, Linux 6.1 or later, and cgroup v2.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, tzdata")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "curl, nats-server, openssh-client, python3")

set(control_dir ${PROJECT_BINARY_DIR}/control)
file(CONFIGURE OUTPUT ${control_dir}/conffiles CONTENT "/etc/squall/policy.yaml\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control_dir}/conffiles)
foreach(script postinst prerm postrm)
  configure_file(${packaging}/maintainer.sh ${control_dir}/${script} COPYONLY)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control_dir}/${script})
endforeach()

include(CPack)
