libprofctl_a_SOURCES += \
	profctl/service/doctor.c \
	profctl/service/history.c profctl/service/history.h \
	profctl/service/push.c \
	profctl/service/status.c profctl/service/status.h profctl/service/status_prometheus.c \
	profctl/service/times.c profctl/service/times.h

bin_PROGRAMS += bin/profctl-push
bin_profctl_push_SOURCES = \
	profctl/service/push_http.c profctl/service/push_http.h \
	profctl/service/push_labels.c profctl/service/push_labels.h \
	profctl/service/push_main.c \
	profctl/service/push_series.c profctl/service/push_series.h \
	profctl/service/pusher.c profctl/service/pusher.h
bin_profctl_push_LDADD = $(profctl_libs)

check_PROGRAMS += tests/unit/test_times
tests_unit_test_times_LDADD = $(profctl_libs) $(CMOCKA_LIBS)
