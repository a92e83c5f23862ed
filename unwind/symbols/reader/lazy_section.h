/*
 * A compressed section that looks to libdw like plain memory, and is inflated only where it is
 * touched. Inflating is most of the cost of reading Debian's debug files, and a profile needs a
 * small part of them.
 *
 * For the child only: it takes over SIGSEGV, and expects one thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A multiple of every page size. */
#define LAZY_BLOCK_SIZE ((size_t)64 << 10)

enum compression {
    COMPRESSION_NONE,
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD,
};

/* Where a section's bytes are in a file, and what they come to. */
struct stored_section {
    uint64_t offset, stored_size, size;
    int fd;
    enum compression compression;
};

/*
 * `memory` is inaccessible, aligned to pages, and as long as the section in whole blocks. Where
 * the data is damaged, the section reads as zeros.
 */
void lazy_section_add(const struct stored_section *stored, uint8_t *memory);

/* A zlib section that has more than this in memory drops it, to inflate it again if need be. */
void lazy_sections_limit(uint64_t bytes);
