libdaemon_a_SOURCES += \
	daemon/service/config.c daemon/service/config.h \
	daemon/service/labels.c daemon/service/labels.h \
	daemon/service/setting.c daemon/service/setting.h \
	daemon/service/syscall_filter.c daemon/service/syscall_filter.h

check_PROGRAMS += tests/unit/test_config
tests_unit_test_config_LDADD = $(daemon_libs) $(CMOCKA_LIBS)
