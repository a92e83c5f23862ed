# systemd looks in lib, not libdir, under /usr and /usr/local.
unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
settingsdir = $(sysconfdir)/profd

unit_DATA = systemd/profd.service systemd/profd-push.service
dist_unit_DATA = systemd/profd.socket
dist_sysusers_DATA = systemd/sysusers.d/profd.conf
sample_settings = profd.conf push.conf
dist_man_MANS += docs/man/profd.8 docs/man/profd.conf.5

EXTRA_DIST += $(unit_DATA:=.in) $(sample_settings:%=systemd/%)
CLEANFILES += $(unit_DATA)

systemd/%.service: systemd/%.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && \
	sed -e 's|@bindir[@]|$(bindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' $< >$@

# Settings that someone has edited are neither replaced nor removed.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(settingsdir)'
	for file in $(sample_settings); do \
		test -e '$(DESTDIR)$(settingsdir)'/$$file || \
		$(INSTALL_DATA) $(srcdir)/systemd/$$file '$(DESTDIR)$(settingsdir)' || exit; \
	done

uninstall-local:
	for file in $(sample_settings); do \
		! cmp -s $(srcdir)/systemd/$$file '$(DESTDIR)$(settingsdir)'/$$file || \
		rm '$(DESTDIR)$(settingsdir)'/$$file; \
	done
