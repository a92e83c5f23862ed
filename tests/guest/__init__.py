"""Debian guests under QEMU, for tests that need another architecture or a whole machine."""
