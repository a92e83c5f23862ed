# The shadow stack and the judge, for every stepper, and for tests that unwind their own process.
check_LIBRARIES = liboracle.a
liboracle_a_SOURCES = \
	tests/oracle/judge.c tests/oracle/judge.h \
	tests/oracle/own_stacks.c tests/oracle/own_stacks.h \
	tests/oracle/shadow.c tests/oracle/shadow.h \
	tests/oracle/space.c tests/oracle/space.h

if HOST_X86_64
check_PROGRAMS += tests/oracle/step_x86_64
tests_oracle_step_x86_64_LDADD = liboracle.a $(daemon_libs)
endif

check_PROGRAMS += tests/bench/time_walks
tests_bench_time_walks_LDADD = liboracle.a $(daemon_libs)

.PHONY: check-oracle
check-oracle: tests/oracle/step_x86_64
	cd $(abs_srcdir)/tests && $(test_environment) $(PYTHON) -m oracle.matrix
