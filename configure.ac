AC_INIT([profd], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.74])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.14])
PKG_CHECK_MODULES([DAEMON], [libdw libelf libbpf libisal liblzma libzstd zlib
                             libsystemd libseccomp libcap sqlite3])
dnl Only loaded when it is used, as it brings thirty libraries with it.
PKG_CHECK_MODULES([DEBUGINFOD], [libdebuginfod])
PKG_CHECK_MODULES([PROFCTL], [zlib libprotobuf-c libcurl ncursesw])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([make check needs cmocka])])
AC_CHECK_HEADERS([Zydis/Zydis.h libiberty/demangle.h], [],
                 [AC_MSG_ERROR([Zydis 4 and libiberty are required])], [#define HAVE_DECL_BASENAME 1])

AC_DEFUN([PROFD_REQUIRE_PROG],
         [AC_PATH_PROG([$1], [$2], [], [$PATH:/usr/sbin])
          AS_IF([test -z "$$1"], [AC_MSG_ERROR([$2 is required])])])
PROFD_REQUIRE_PROG([CLANG], [clang])
PROFD_REQUIRE_PROG([BPFTOOL], [bpftool])
PROFD_REQUIRE_PROG([PROTOC_C], [protoc-c])

dnl The distribution's Python comes first, since that is the one apt installs pytest for.
AC_ARG_VAR([PYTHON], [Python 3 with pytest, for the tests and benchmarks])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin:$PATH])

AC_ARG_ENABLE([strict], [AS_HELP_STRING([--enable-strict], [make warnings errors])])
AM_CONDITIONAL([STRICT], [test "$enable_strict" = yes])

AC_ARG_WITH([sanitizer],
            [AS_HELP_STRING([--with-sanitizer=LIST], [build with -fsanitize=LIST])],
            [SANITIZER_FLAGS="-fsanitize=$withval -fno-sanitize-recover=all"])
AC_SUBST([SANITIZER], [$with_sanitizer])
AC_SUBST([SANITIZER_FLAGS])
AC_SUBST([HOST_CPU], [$($CC -dumpmachine | cut -d- -f1)])
AM_CONDITIONAL([HOST_X86_64], [test "$HOST_CPU" = x86_64])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
