libproto_a_SOURCES += \
	proto/client.c proto/client.h \
	proto/filter.c proto/filter.h \
	proto/intern.c proto/intern.h \
	proto/profile.c proto/profile.h \
	proto/profile_fold.c proto/profile_fold.h \
	proto/profile_json.h proto/profile_json_read.c proto/profile_json_write.c \
	proto/profile_merge.c proto/profile_merge.h \
	proto/profile_totals.c proto/profile_totals.h \
	proto/protocol.c proto/protocol.h \
	proto/text.c proto/text.h

check_PROGRAMS += tests/unit/test_profile
tests_unit_test_profile_LDADD = $(profctl_libs) $(CMOCKA_LIBS)
