bin_PROGRAMS += bin/profctl
bin_profctl_SOURCES = profctl/main.c
bin_profctl_LDADD = $(profctl_libs)

libprofctl_a_SOURCES += \
	profctl/calltree.c profctl/calltree.h \
	profctl/cli.c profctl/cli.h profctl/commands.h \
	profctl/comparison.c profctl/comparison.h \
	profctl/describe.c profctl/describe.h \
	profctl/export.c \
	profctl/functions.c profctl/functions.h \
	profctl/output.c profctl/output.h \
	profctl/formats/folded_write.c \
	profctl/formats/formats.c profctl/formats/formats.h \
	profctl/formats/summary.c \
	profctl/formats/svg.c
