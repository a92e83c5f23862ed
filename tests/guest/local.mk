check-guests: all
	$(pytest) -m guest $(PYTEST_FLAGS)

clean-cross:
	rm -rf cross
distclean-local: clean-cross

.PHONY: check-guests clean-cross
