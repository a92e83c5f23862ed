fuzz_targets = binary recording stream profile
fuzz_stand_ins = -Wl,--wrap=syscall,--wrap=child_start,--wrap=sysroot_open \
	-Wl,--wrap=cgroup_dir_of_path,--wrap=cgroup_dir_of_unit

# make check builds the targets like any test, and runs them on their seeds and past findings.
check_PROGRAMS += tests/fuzz/binary tests/fuzz/recording tests/fuzz/stream tests/fuzz/profile
tests_fuzz_binary_SOURCES = tests/fuzz/fuzz_binary.c tests/fuzz/run_inputs.c tests/fuzz/stand_ins.c
tests_fuzz_binary_LDADD = $(daemon_libs)
tests_fuzz_binary_LDFLAGS = $(AM_LDFLAGS) $(fuzz_stand_ins)
tests_fuzz_recording_SOURCES = tests/fuzz/fuzz_recording.c tests/fuzz/run_inputs.c \
	tests/fuzz/stand_ins.c
tests_fuzz_recording_LDADD = $(daemon_libs)
tests_fuzz_recording_LDFLAGS = $(AM_LDFLAGS) $(fuzz_stand_ins)
tests_fuzz_stream_SOURCES = tests/fuzz/fuzz_stream.c tests/fuzz/run_inputs.c tests/fuzz/stand_ins.c
tests_fuzz_stream_LDADD = $(daemon_libs)
tests_fuzz_stream_LDFLAGS = $(AM_LDFLAGS) $(fuzz_stand_ins)
tests_fuzz_profile_SOURCES = tests/fuzz/fuzz_profile.c tests/fuzz/run_inputs.c
tests_fuzz_profile_LDADD = $(profctl_libs)

# make fuzz compiles everything again in fuzzers/, with clang.
fuzz_cc = $(CLANG) -O1 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
fuzz_objects = $(patsubst %.c,fuzzers/%.o,$(filter %.c,$($(1)_a_SOURCES) $(nodist_$(1)_a_SOURCES)))
fuzz_libs = $(patsubst %.a,fuzzers/%.a,$(1))

fuzzers/%.o: %.c | $(BUILT_SOURCES)
	$(AM_V_CC)$(MKDIR_P) $(@D) && \
	$(fuzz_cc) -std=gnu11 $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) -MMD -MP -c $< -o $@

# Tracing each comparison makes the analysis of code three times as slow.
fuzzers/unwind/arch/%.o: fuzz_cc += -fno-sanitize-coverage=trace-cmp,indirect-calls

# glibc's obstack.h aligns a pointer by adding it to NULL.
fuzzers/daemon/counts.o: fuzz_cc += -fno-sanitize=pointer-overflow

fuzzers/libcollectors.a: $(call fuzz_objects,libcollectors)
fuzzers/libunwind.a: $(call fuzz_objects,libunwind)
fuzzers/libproto.a: $(call fuzz_objects,libproto)
fuzzers/libdaemon.a: $(call fuzz_objects,libdaemon)
fuzzers/libprofctl.a: $(call fuzz_objects,libprofctl)
fuzzers/%.a:
	$(AM_V_AR)rm -f $@ && $(AR) $(ARFLAGS) $@ $^

fuzzers/fuzz_profile: fuzzers/tests/fuzz/fuzz_profile.o fuzzers/libprofctl.a fuzzers/libproto.a
	$(AM_V_CCLD)$(fuzz_cc) -o $@ $< $(call fuzz_libs,$(profctl_libs))

fuzzers/fuzz_%: fuzzers/tests/fuzz/fuzz_%.o fuzzers/tests/fuzz/stand_ins.o \
		$(call fuzz_libs,$(filter %.a,$(daemon_libs)))
	$(AM_V_CCLD)$(fuzz_cc) -o $@ $(filter %.o,$^) $(fuzz_stand_ins) $(call fuzz_libs,$(daemon_libs))

.PRECIOUS: fuzzers/%.o
-include $(shell find fuzzers -name '*.d' 2>/dev/null)

FUZZ_SECONDS = 600
FUZZ = $(fuzz_targets)
fuzz: $(FUZZ:%=fuzzers/fuzz_%)
	$(test_environment) PYTHONPATH=$(abs_srcdir)/tests $(PYTHON) -m fuzz.run $(FUZZ_SECONDS) $(FUZZ)

clean-local: clean-fuzzers
clean-fuzzers:
	rm -rf fuzzers

.PHONY: fuzz clean-fuzzers
