libprofctl_a_SOURCES += \
	profctl/capture/attach.c \
	profctl/capture/breaks.c profctl/capture/breaks.h \
	profctl/capture/capture.c profctl/capture/capture.h \
	profctl/capture/child.c profctl/capture/child.h \
	profctl/capture/explain.c \
	profctl/capture/invoker.c profctl/capture/invoker.h \
	profctl/capture/link.c profctl/capture/link.h \
	profctl/capture/options.c \
	profctl/capture/record.c \
	profctl/capture/replay.c profctl/capture/replay.h \
	profctl/capture/results.c profctl/capture/results.h
