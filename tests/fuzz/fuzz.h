/* What the fuzz targets share. Each is linked with libFuzzer, or else with run_inputs.c. */
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* How much the parsers have understood so far: rules, names, samples or replies. */
extern size_t fuzz_yield;

static inline int fuzz_file(const uint8_t *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    g_assert(write(fd, bytes, size) == (ssize_t)size);
    return fd;
}
