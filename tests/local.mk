# Sanitizers cannot see into GLib's slice allocator.
test_environment = PROFD_BUILD=$(abs_builddir) PROFD_SANITIZER=$(SANITIZER) G_SLICE=always-malloc \
	PYTHONDONTWRITEBYTECODE=1
pytest = cd $(abs_srcdir) && $(test_environment) $(PYTHON) -m pytest -q

check-local:
	$(pytest) -m 'not guest' $(PYTEST_FLAGS)

EXTRA_DIST += setup.cfg tests docs

check_PROGRAMS += tests/bench/own_time tests/bench/floor
tests_bench_floor_LDADD = $(daemon_libs)

# So that the tests can be built by one user and run by another.
check-programs: all
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)

# BENCH names some of them, as in: make bench BENCH='cost export'
bench: check-programs
	+$(subst G_SLICE=always-malloc,,$(test_environment)) $(PYTHON) $(srcdir)/tests/bench/run.py $(BENCH)

.PHONY: check-programs bench

# Here and in the guests, with one closing line.
check-all: check-programs
	$(pytest) $(PYTEST_FLAGS)

.PHONY: check-all

SOAK_SECONDS = 1800
soak: all
	export PROFD_SOAK_SECONDS=$(SOAK_SECONDS); $(pytest) -s tests/integration/test_endurance.py

.PHONY: soak
