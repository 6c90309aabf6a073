# CPack runs this on the installed tree, to lay it out as Debian's policy asks.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)
set(doc ${share}/doc/squall)

file(MAKE_DIRECTORY ${root}/etc/squall/experiments)
file(COPY_FILE ${share}/squall/policy.yaml ${root}/etc/squall/policy.yaml)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
# Debian 12 keeps its units in /lib.
file(RENAME ${root}/usr/lib ${root}/lib)

file(RENAME ${doc}/CHANGELOG.md ${doc}/NEWS)
set(ENV{LC_ALL} C)
string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${doc}/changelog "squall (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * NEWS.gz lists the changes, and the steps that an upgrade needs.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")

file(GLOB pages ${share}/man/man*/*)
execute_process(COMMAND gzip -9n ${pages} ${doc}/changelog ${doc}/NEWS COMMAND_ERROR_IS_FATAL ANY)
# CMake's strip leaves these two.
execute_process(COMMAND strip --remove-section=.comment --remove-section=.note
                        ${root}/usr/bin/squall COMMAND_ERROR_IS_FATAL ANY)
# Whatever the umask was.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
