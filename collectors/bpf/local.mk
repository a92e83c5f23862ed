libcollectors_a_SOURCES += \
	collectors/bpf/extras.c collectors/bpf/extras.h \
	collectors/bpf/kernel_names.c collectors/bpf/kernel_names.h \
	collectors/bpf/payload.h \
	collectors/bpf/probe.c collectors/bpf/probe.h \
	collectors/bpf/settings.h

bpf_programs = collectors/bpf/programs
bpf_sources = $(bpf_programs)/namer.bpf.c $(bpf_programs)/sampler.bpf.c
bpf_headers = $(bpf_programs)/capture.h $(bpf_programs)/copy.h $(bpf_programs)/go.h \
	$(bpf_programs)/job.h $(bpf_programs)/kernel.h $(bpf_programs)/machine.h $(bpf_programs)/plan.h
bpf_skeletons = $(bpf_programs)/namer.skel.h $(bpf_programs)/sampler.light.h

EXTRA_DIST += $(bpf_sources) $(bpf_headers)
BUILT_SOURCES += $(bpf_skeletons)
CLEANFILES += $(bpf_skeletons) $(bpf_sources:.c=.o)
.SECONDARY: $(bpf_sources:.c=.o)

# The BPF target has no system headers of its own, so it borrows the C compiler's.
bpf_includes = $(shell $(CC) $(CPPFLAGS) $(CFLAGS) -E -v -xc /dev/null 2>&1 | \
	sed -n 's|^ \(/[^ ]*\)$$|-idirafter \1|p')
bpf_cflags = -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $(filter -Werror,$(AM_CFLAGS)) \
	-DHOST_$(HOST_CPU) -I$(top_srcdir) $(DAEMON_CFLAGS) $(bpf_includes)

%.bpf.o: %.bpf.c $(bpf_headers) collectors/bpf/payload.h collectors/bpf/settings.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CLANG) $(bpf_cflags) -c $< -o $@.debug && \
	$(BPFTOOL) gen object $@ $@.debug && rm $@.debug

# Generated code is not ours to warn about.
bpf_skeleton = { echo '\#pragma GCC system_header' && $(BPFTOOL) gen skeleton $(1) $<; } > $@.new && \
	mv $@.new $@

%.skel.h: %.bpf.o
	$(AM_V_GEN)$(call bpf_skeleton)

# A light skeleton leaves CO-RE to the kernel, which has its own types parsed already. That saves
# two thirds of the time to load, but such an object is loaded whole and can have no variables.
%.light.h: %.bpf.o
	$(AM_V_GEN)$(call bpf_skeleton,--use-loader)

check_PROGRAMS += tests/unit/test_probe
tests_unit_test_probe_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
