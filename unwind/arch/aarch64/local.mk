libunwind_a_SOURCES += \
	unwind/arch/aarch64/aarch64.c \
	unwind/arch/aarch64/decode.c unwind/arch/aarch64/decode.h \
	unwind/arch/aarch64/throw.c unwind/arch/aarch64/throw.h
