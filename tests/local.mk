# Sanitizers cannot see into GLib's slice allocator.
test_environment = PROFD_BUILD=$(abs_builddir) PROFD_SANITIZER=$(SANITIZER) G_SLICE=always-malloc \
	PYTHONDONTWRITEBYTECODE=1
pytest = cd $(abs_srcdir) && $(test_environment) $(PYTHON) -m pytest -q

check-local:
	$(pytest) -m 'not guest' $(PYTEST_FLAGS)

EXTRA_DIST += setup.cfg tests docs
