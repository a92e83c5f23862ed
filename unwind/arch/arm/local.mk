libunwind_a_SOURCES += \
	unwind/arch/arm/arm.c \
	unwind/arch/arm/decode.c \
	unwind/arch/arm/decode.h \
	unwind/arch/arm/decode_arm.c \
	unwind/arch/arm/decode_thumb.c \
	unwind/arch/arm/exidx.c \
	unwind/arch/arm/exidx.h \
	unwind/arch/arm/mode.c \
	unwind/arch/arm/mode.h

# What both Arm architectures share.
libunwind_a_SOURCES += \
	unwind/arch/arm_common/analysis.c \
	unwind/arch/arm_common/analysis.h \
	unwind/arch/arm_common/bodies.c \
	unwind/arch/arm_common/bodies.h \
	unwind/arch/arm_common/boundary.c \
	unwind/arch/arm_common/callers.c \
	unwind/arch/arm_common/code.c \
	unwind/arch/arm_common/code.h \
	unwind/arch/arm_common/flow.c \
	unwind/arch/arm_common/flow.h \
	unwind/arch/arm_common/forward.c \
	unwind/arch/arm_common/forward.h \
	unwind/arch/arm_common/go.c \
	unwind/arch/arm_common/idioms.c \
	unwind/arch/arm_common/instruction.h \
	unwind/arch/arm_common/jit.c \
	unwind/arch/arm_common/model.c \
	unwind/arch/arm_common/model.h \
	unwind/arch/arm_common/prologue.c \
	unwind/arch/arm_common/prologue.h

check_PROGRAMS += tests/unit/test_arm
tests_unit_test_arm_LDADD = liboracle.a $(daemon_libs) $(CMOCKA_LIBS)

check_PROGRAMS += tests/oracle/arm/compare tests/oracle/arm/step
tests_oracle_arm_compare_LDADD = liboracle.a $(daemon_libs)
tests_oracle_arm_step_SOURCES = \
	tests/oracle/arm/emulator.c tests/oracle/arm/emulator.h tests/oracle/arm/step.c
tests_oracle_arm_step_LDADD = liboracle.a $(daemon_libs)

.PHONY: check-oracle-arm
check-oracle-arm: tests/oracle/arm/step
	cd $(abs_srcdir)/tests && $(test_environment) $(PYTHON) -m oracle.arm.matrix
