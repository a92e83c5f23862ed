# The shadow stack and the judge, for every stepper, and for tests that unwind their own process.
check_LIBRARIES = liboracle.a
liboracle_a_SOURCES = \
	tests/oracle/judge.c tests/oracle/judge.h \
	tests/oracle/shadow.c tests/oracle/shadow.h \
	tests/oracle/space.c tests/oracle/space.h

check_PROGRAMS += tests/oracle/step_x86_64
tests_oracle_step_x86_64_LDADD = liboracle.a $(daemon_libs)

.PHONY: check-oracle
check-oracle: tests/oracle/step_x86_64
	cd $(abs_srcdir)/tests && $(test_environment) $(PYTHON) -m oracle.matrix
