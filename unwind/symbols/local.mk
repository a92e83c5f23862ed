libunwind_a_SOURCES += \
	unwind/symbols/addresses.h \
	unwind/symbols/child.c unwind/symbols/child.h \
	unwind/symbols/debug_file.c unwind/symbols/debug_file.h \
	unwind/symbols/debug_query.c unwind/symbols/debug_query.h \
	unwind/symbols/demangle.c unwind/symbols/demangle.h \
	unwind/symbols/download.c unwind/symbols/download.h \
	unwind/symbols/dso_files.c unwind/symbols/dso_files.h \
	unwind/symbols/dso_namer.c \
	unwind/symbols/elf_file.c unwind/symbols/elf_file.h \
	unwind/symbols/function_names.c unwind/symbols/function_names.h \
	unwind/symbols/jit_file.c unwind/symbols/jit_file.h \
	unwind/symbols/jit_log.c unwind/symbols/jit_log.h \
	unwind/symbols/kernel_namer.c \
	unwind/symbols/name_cache.c unwind/symbols/name_cache.h \
	unwind/symbols/names.h \
	unwind/symbols/plt.c unwind/symbols/plt.h \
	unwind/symbols/reader/dwarf_image.c unwind/symbols/reader/dwarf_image.h \
	unwind/symbols/reader/dwarf_names.c unwind/symbols/reader/dwarf_names.h \
	unwind/symbols/reader/lazy_section.c unwind/symbols/reader/lazy_section.h \
	unwind/symbols/reader/lines.c unwind/symbols/reader/lines.h \
	unwind/symbols/reader/main.c \
	unwind/symbols/reader/scopes.c unwind/symbols/reader/scopes.h \
	unwind/symbols/reader/units.c unwind/symbols/reader/units.h \
	unwind/symbols/short_name.c unwind/symbols/short_name.h \
	unwind/symbols/symbol_table.c unwind/symbols/symbol_table.h

check_PROGRAMS += tests/unit/name_addresses
tests_unit_name_addresses_LDADD = $(daemon_libs)

check_PROGRAMS += tests/unit/test_demangle
tests_unit_test_demangle_LDADD = $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_jit_file
tests_unit_test_jit_file_LDADD = $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_kernel_namer
tests_unit_test_kernel_namer_LDADD = $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_lazy_section
tests_unit_test_lazy_section_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
