libprofctl_a_SOURCES += \
	profctl/service/times.c profctl/service/times.h

check_PROGRAMS += tests/unit/test_times
tests_unit_test_times_LDADD = $(profctl_libs) $(CMOCKA_LIBS)
