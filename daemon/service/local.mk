libdaemon_a_SOURCES += \
	daemon/service/access.c daemon/service/access.h \
	daemon/service/budget.c daemon/service/budget.h \
	daemon/service/cgroup_dir.c daemon/service/cgroup_dir.h \
	daemon/service/config.c daemon/service/config.h \
	daemon/service/continuous.c daemon/service/continuous.h \
	daemon/service/errand.c daemon/service/errand.h \
	daemon/service/history.c daemon/service/history.h \
	daemon/service/history_codec.c daemon/service/history_codec.h \
	daemon/service/history_db.c daemon/service/history_db.h \
	daemon/service/history_query.c daemon/service/history_query.h \
	daemon/service/history_writer.c daemon/service/history_writer.h \
	daemon/service/labels.c daemon/service/labels.h \
	daemon/service/log.c daemon/service/log.h \
	daemon/service/setting.c daemon/service/setting.h \
	daemon/service/state_dir.c daemon/service/state_dir.h \
	daemon/service/syscall_filter.c daemon/service/syscall_filter.h \
	daemon/service/upkeep.c daemon/service/upkeep.h \
	daemon/service/usage.c daemon/service/usage.h

check_PROGRAMS += tests/unit/test_budget tests/unit/test_config tests/unit/test_history tests/unit/test_labels \
	tests/unit/test_syscall_filter tests/bench/fill_history
tests_unit_test_budget_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
tests_unit_test_config_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
tests_unit_test_history_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
tests_unit_test_labels_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
tests_unit_test_syscall_filter_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
tests_bench_fill_history_LDADD = $(daemon_libs)
