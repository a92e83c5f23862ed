bin_PROGRAMS += bin/profd
bin_profd_SOURCES = daemon/main.c
bin_profd_LDADD = $(daemon_libs)
bin_profd_DEPENDENCIES = $(filter %.a,$(daemon_libs))

libdaemon_a_SOURCES += \
	daemon/backlog.c daemon/backlog.h \
	daemon/catalog.c daemon/catalog.h \
	daemon/code.c daemon/code.h \
	daemon/connection.c daemon/connection.h \
	daemon/counts.c daemon/counts.h \
	daemon/crew.c daemon/crew.h \
	daemon/feed.c daemon/feed.h \
	daemon/frame_names.c daemon/frame_names.h \
	daemon/identity.c daemon/identity.h \
	daemon/image.c daemon/image.h \
	daemon/inspection.c daemon/inspection.h \
	daemon/jit_source.c daemon/jit_source.h \
	daemon/jit_watch.c daemon/jit_watch.h \
	daemon/job.c daemon/job.h \
	daemon/listener.c daemon/listener.h \
	daemon/loader.c daemon/loader.h \
	daemon/mailbox.c daemon/mailbox.h \
	daemon/naming.c daemon/naming.h \
	daemon/pipeline.c daemon/pipeline.h \
	daemon/privileges.c daemon/privileges.h \
	daemon/process_table.c daemon/process_table.h \
	daemon/refcount.h \
	daemon/renaming.c daemon/renaming.h \
	daemon/replay/recorded_files.c daemon/replay/recorded_files.h \
	daemon/replay/replay.c daemon/replay/replay.h \
	daemon/request.c daemon/request.h \
	daemon/sample_input.c daemon/sample_input.h \
	daemon/server.c daemon/server.h \
	daemon/snapshot.c daemon/snapshot.h \
	daemon/status.c daemon/status.h \
	daemon/stream.c daemon/stream.h \
	daemon/stream_request.c daemon/stream_request.h \
	daemon/sysroot.c daemon/sysroot.h \
	daemon/tally.c daemon/tally.h \
	daemon/tracker.c daemon/tracker.h \
	daemon/view.c daemon/view.h \
	daemon/witness.c daemon/witness.h \
	daemon/worker.c daemon/worker.h

check_PROGRAMS += tests/unit/test_counts
tests_unit_test_counts_LDADD = $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/unit/test_backlog
tests_unit_test_backlog_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
