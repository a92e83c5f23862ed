libunwind_a_SOURCES += \
	unwind/answer.c \
	unwind/arch.h \
	unwind/arch/x86_64/cfi.c \
	unwind/arch/x86_64/from_entry.c \
	unwind/arch/x86_64/from_return.c \
	unwind/arch/x86_64/go.c \
	unwind/arch/x86_64/idioms.c \
	unwind/arch/x86_64/instruction.c unwind/arch/x86_64/instruction.h \
	unwind/arch/x86_64/jit.c \
	unwind/arch/x86_64/machine.c unwind/arch/x86_64/machine.h \
	unwind/arch/x86_64/paths.c unwind/arch/x86_64/paths.h \
	unwind/arch/x86_64/reach.c \
	unwind/arch/x86_64/x86_64.c unwind/arch/x86_64/x86_64.h \
	unwind/architecture.c unwind/architecture.h \
	unwind/binary.c unwind/binary.h \
	unwind/bisect.h \
	unwind/cfi/debug_frame.c unwind/cfi/debug_frame.h \
	unwind/cfi/entry.c unwind/cfi/entry.h \
	unwind/cfi/expression.c unwind/cfi/expression.h \
	unwind/cfi/index.c unwind/cfi/index.h \
	unwind/cfi/row.c unwind/cfi/row.h \
	unwind/cfi/rules.c \
	unwind/cursor.h \
	unwind/dso.c unwind/dso.h \
	unwind/dso_cache.c \
	unwind/dso_file.h \
	unwind/dso_private.h \
	unwind/file_reader.c unwind/file_reader.h \
	unwind/go/pclntab.c unwind/go/pclntab.h \
	unwind/go/rules.c \
	unwind/jit_search.c \
	unwind/jit_trust.c unwind/jit_trust.h \
	unwind/quarantine.c unwind/quarantine.h \
	unwind/rule.c unwind/rule.h \
	unwind/rule_table.c unwind/rule_table.h \
	unwind/skew.c \
	unwind/step.c \
	unwind/target.c unwind/target.h \
	unwind/thread_timer.h \
	unwind/unwinder.c unwind/unwinder.h \
	unwind/walk.c unwind/walk.h

check_PROGRAMS += tests/unit/test_dso_cache
tests_unit_test_dso_cache_LDADD = liboracle.a $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_walk
tests_unit_test_walk_LDADD = liboracle.a $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_quarantine
tests_unit_test_quarantine_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
