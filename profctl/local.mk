bin_PROGRAMS += bin/profctl
bin_profctl_SOURCES = profctl/main.c
bin_profctl_LDADD = $(profctl_libs)

libprofctl_a_SOURCES += \
	profctl/calltree.c profctl/calltree.h \
	profctl/cli.c profctl/cli.h profctl/commands.h \
	profctl/common_names.c profctl/common_names.h \
	profctl/comparison.c profctl/comparison.h \
	profctl/describe.c profctl/describe.h \
	profctl/diff.c \
	profctl/export.c \
	profctl/functions.c profctl/functions.h \
	profctl/gathering.c profctl/gathering.h \
	profctl/input.c profctl/input.h \
	profctl/renaming.c profctl/renaming.h \
	profctl/output.c profctl/output.h \
	profctl/formats/folded_read.c profctl/formats/folded_read.h \
	profctl/formats/folded_write.c \
	profctl/formats/formats.c profctl/formats/formats.h \
	profctl/formats/html.c \
	profctl/formats/pprof.c profctl/formats/pprof.h \
	profctl/formats/summary.c \
	profctl/formats/svg.c \
	profctl/top/screen.c profctl/top/screen.h profctl/top/top.c

pprof_generated = profctl/formats/pprof.pb-c.c profctl/formats/pprof.pb-c.h
BUILT_SOURCES += $(pprof_generated)
CLEANFILES += $(pprof_generated)
EXTRA_DIST += profctl/formats/pprof.proto
nodist_libprofctl_a_SOURCES = $(pprof_generated)

profctl/formats/pprof.pb-c.c: profctl/formats/pprof.pb-c.h ;
profctl/formats/pprof.pb-c.h: profctl/formats/pprof.proto
	$(AM_V_GEN)$(PROTOC_C) -I$(top_srcdir) --c_out=. $(top_srcdir)/profctl/formats/pprof.proto

# The page's files become lists of bytes for html.c to include.
page_scripts = profctl/page/model.js profctl/page/boxes.js profctl/page/present.js \
	profctl/page/graph.js profctl/page/table.js profctl/page/timeline.js profctl/page/main.js
page_generated = profctl/page/style.bytes profctl/page/body.bytes profctl/page/script.bytes
BUILT_SOURCES += $(page_generated)
CLEANFILES += $(page_generated)
EXTRA_DIST += $(page_scripts) profctl/page/page.css profctl/page/page.html \
	profctl/page/tsconfig.json profctl/page/.eslintrc.yml

profctl/page/style.bytes: profctl/page/page.css
profctl/page/body.bytes: profctl/page/page.html
profctl/page/script.bytes: $(page_scripts)
$(page_generated):
	$(AM_V_GEN)$(MKDIR_P) $(@D) && od -An -v -tu1 $^ | sed 's/[0-9][0-9]*/&,/g' >$@

dist_man_MANS += docs/man/profctl.1
bashcompletiondir = $(datadir)/bash-completion/completions
dist_bashcompletion_DATA = profctl/completions/profctl
