libcollectors_a_SOURCES += collectors/bpf/extras.h collectors/bpf/kernel_names.h \
	collectors/bpf/probe.h
