libcollectors_a_SOURCES += \
	collectors/capability.h \
	collectors/clock.h \
	collectors/cursor.h \
	collectors/descriptor.h \
	collectors/event_spec.c collectors/event_spec.h \
	collectors/machine.c collectors/machine.h \
	collectors/perf_event.c collectors/perf_event.h \
	collectors/perf_file.c collectors/perf_file.h \
	collectors/perf_header.c collectors/perf_header.h \
	collectors/privileged.c collectors/privileged.h \
	collectors/privileged_helper.c \
	collectors/privileged_wire.c collectors/privileged_wire.h \
	collectors/process_event.h \
	collectors/procfs.c collectors/procfs.h \
	collectors/record.c collectors/record.h \
	collectors/record_queue.c collectors/record_queue.h \
	collectors/ring.c collectors/ring.h \
	collectors/sample.h \
	collectors/sampler.c collectors/sampler.h \
	collectors/sampler_internal.h \
	collectors/sampler_probe.c \
	collectors/sampler_read.c \
	collectors/sampler_refusal.c \
	collectors/target_files.c collectors/target_files.h \
	collectors/target_view.c collectors/target_view.h
