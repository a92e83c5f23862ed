# One non-recursive build. Each folder lists its own files in a local.mk.

# Libraries' headers are system headers: their warnings are not ours to fix.
library_cflags = $(GLIB_CFLAGS) $(JANSSON_CFLAGS) $(DAEMON_CFLAGS) $(PROFCTL_CFLAGS)
AM_CPPFLAGS = -include config.h -I$(top_srcdir) $(patsubst -I%,-isystem %,$(library_cflags)) \
	-DBINDIR='"$(bindir)"' -DSYSCONFDIR='"$(sysconfdir)"'
AM_CFLAGS = -std=gnu11 -pthread -fstack-protector-strong $(SANITIZER_FLAGS) \
	-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes -Wmissing-prototypes \
	-Wwrite-strings -Wpointer-arith -Wold-style-definition
if STRICT
AM_CFLAGS += -Werror
endif
AM_LDFLAGS = -Wl,--as-needed,-z,relro,-z,now
ARFLAGS = cr

bin_PROGRAMS =
noinst_LIBRARIES = libcollectors.a libunwind.a libproto.a libdaemon.a libprofctl.a
libcollectors_a_SOURCES =
libunwind_a_SOURCES =
libproto_a_SOURCES =
libdaemon_a_SOURCES =
libprofctl_a_SOURCES =
check_PROGRAMS =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

# What a program, test or fuzzer links to get either half of the project.
daemon_libs = libdaemon.a libcollectors.a libunwind.a libproto.a \
	$(DAEMON_LIBS) -lZydis -liberty $(JANSSON_LIBS) $(GLIB_LIBS) -lm
profctl_libs = libprofctl.a libproto.a $(PROFCTL_LIBS) $(JANSSON_LIBS) $(GLIB_LIBS) -lm

include collectors/local.mk
include collectors/bpf/local.mk
include unwind/local.mk
include unwind/arch/aarch64/local.mk
include unwind/arch/arm/local.mk
include unwind/symbols/local.mk
include proto/local.mk
include daemon/local.mk
include daemon/service/local.mk
include profctl/local.mk
include profctl/capture/local.mk
include profctl/service/local.mk
include systemd/local.mk
include tests/local.mk
include tests/oracle/local.mk
include tests/guest/local.mk
include tests/fuzz/local.mk
include tests/scale/local.mk

EXTRA_DIST += README.md bootstrap

# What a linter that runs from the top of the sources needs to compile a file.
print-flags:
	@echo -I. -I$(abs_builddir) -std=gnu11 $(AM_CPPFLAGS)

.PHONY: print-flags
