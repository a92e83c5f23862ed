libcollectors_a_SOURCES += \
	collectors/bpf/extras.c collectors/bpf/extras.h \
	collectors/bpf/kernel_names.c collectors/bpf/kernel_names.h \
	collectors/bpf/payload.h \
	collectors/bpf/pieces.c collectors/bpf/pieces.h \
	collectors/bpf/probe.c collectors/bpf/probe.h \
	collectors/bpf/settings.h \
	collectors/bpf/wait_probe.c collectors/bpf/wait_probe.h \
	collectors/bpf/waits.c collectors/bpf/waits.h

bpf_programs = collectors/bpf/programs
bpf_sources = $(addprefix $(bpf_programs)/,namer.bpf.c sampler.bpf.c sweep.bpf.c switches.bpf.c)
bpf_headers = $(addprefix $(bpf_programs)/,capture.h copy.h go.h job.h kernel.h machine.h \
	plan.h target.h tree.h waiting.h)
bpf_skeletons = $(addprefix $(bpf_programs)/,namer.skel.h sampler.light.h waits.skel.h)
bpf_objects = $(bpf_sources:.c=.o) $(addprefix $(bpf_programs)/,namer.o sampler.o waits.o)

EXTRA_DIST += $(bpf_sources) $(bpf_headers)
BUILT_SOURCES += $(bpf_skeletons)
CLEANFILES += $(bpf_skeletons) $(bpf_objects)
.SECONDARY: $(bpf_objects)

# The BPF target has no system headers of its own, so it borrows the C compiler's.
bpf_includes = $(shell $(CC) $(CPPFLAGS) $(CFLAGS) -E -v -xc /dev/null 2>&1 | \
	sed -n 's|^ \(/[^ ]*\)$$|-idirafter \1|p')
bpf_cflags = -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $(filter -Werror,$(AM_CFLAGS)) \
	-DHOST_$(HOST_CPU) -I$(top_srcdir) $(DAEMON_CFLAGS) $(bpf_includes)

%.bpf.o: %.bpf.c $(bpf_headers) collectors/bpf/payload.h collectors/bpf/settings.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CLANG) $(bpf_cflags) -c $< -o $@

# Linking also drops the DWARF, and keeps the BTF.
$(bpf_programs)/namer.o: $(bpf_programs)/namer.bpf.o
$(bpf_programs)/sampler.o: $(bpf_programs)/sampler.bpf.o
$(bpf_programs)/waits.o: $(bpf_programs)/switches.bpf.o $(bpf_programs)/sweep.bpf.o
$(addprefix $(bpf_programs)/,namer.o sampler.o waits.o):
	$(AM_V_GEN)$(BPFTOOL) gen object $@ $^

# Generated code is not ours to warn about.
bpf_skeleton = { echo '\#pragma GCC system_header' && \
	$(BPFTOOL) gen skeleton $(1) $< name $(*F)_bpf; } > $@.new && mv $@.new $@

%.skel.h: %.o
	$(AM_V_GEN)$(call bpf_skeleton)

# A light skeleton leaves CO-RE to the kernel, which has its own types parsed already. That saves
# two thirds of the time to load. Such an object is loaded whole, and has no variables: the code
# for those from Debian 12's bpftool does not compile with Debian 12's libbpf.
%.light.h: %.o
	$(AM_V_GEN)$(call bpf_skeleton,--use-loader)

check_PROGRAMS += tests/unit/test_payloads tests/unit/test_probe
tests_unit_test_payloads_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
tests_unit_test_probe_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
