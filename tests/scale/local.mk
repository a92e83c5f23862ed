# The daemon's own code, but for the few calls that tests/scale/kernel.c answers.
if HOST_X86_64
check_PROGRAMS += tests/scale/replay_host
tests_scale_replay_host_SOURCES = \
	tests/scale/host.c tests/scale/host.h \
	tests/scale/kernel.c tests/scale/kernel.h \
	tests/scale/replay_host.c
tests_scale_replay_host_LDADD = $(daemon_libs)
tests_scale_replay_host_LDFLAGS = $(AM_LDFLAGS) \
	-Wl,--wrap=procfs_online_cpus,--wrap=procfs_open,--wrap=kill,--wrap=ioctl,--wrap=epoll_watch \
	-Wl,--wrap=privileged_open_event,--wrap=privileged_map_ring,--wrap=privileged_acquire_view \
	-Wl,--wrap=sampler_read_samples
endif

check_PROGRAMS += tests/unit/test_mappings
tests_unit_test_mappings_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
