libdaemon_a_SOURCES += \
	daemon/service/config.c daemon/service/config.h \
	daemon/service/labels.c daemon/service/labels.h \
	daemon/service/setting.c daemon/service/setting.h
