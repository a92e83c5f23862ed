/*
 * A binary is the loaded state of a DSO, as sources of rules see it. The cache may drop it and
 * load it again. All of this is called with the binary's lock held, which sources are.
 *
 * Sources run in workers, which must not wait for a file. There, a call below that would have to
 * wait fails instead; whatever the source then answers is thrown away, and dso_load() asks it
 * again, waiting as needed. So a source just treats a failure as "not there", and remembers
 * nothing between calls except in a part.
 */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/architecture.h"

struct binary;
struct dso;

struct extent {
    uint64_t start, size;
};

static inline bool extent_holds(struct extent extent, uint64_t address)
{
    return address - extent.start < extent.size;
}

const struct architecture *binary_architecture(const struct binary *binary);
struct dso *binary_dso(const struct binary *binary);

/* The ELF entry point as written, or 0. */
uint64_t binary_entry(const struct binary *binary);

/* The addresses of the first program header of a type, such as PT_ARM_EXIDX. Empty if none. */
struct extent binary_segment(const struct binary *binary, uint32_t type);

/* The addresses of a section that is loaded with the program. Empty if none. */
struct extent binary_section(const struct binary *binary, const char *name);

/* The addresses of the segment number `index` among those that are loaded. False past the last. */
bool binary_loaded_segment(const struct binary *binary, size_t index, struct extent *segment);

/* The executable segment that holds `address`. Empty if none. */
struct extent binary_code_at(const struct binary *binary, uint64_t address);

/* Copies up to `size` bytes from a virtual address, and returns how many. Small reads are cheap. */
size_t binary_read(struct binary *binary, uint64_t address, void *buffer, size_t size);

/* Counts one instruction analysed. False once this question has had its share, whatever the code.
 */
bool binary_spend(struct binary *binary);

/* State that a source builds once for each binary: an index, a decoder, mapping symbols. */
struct binary_part {
    /* May block, also on dso_open_elf(). Adds what it keeps to `*bytes`. May return NULL. */
    void *(*load)(struct binary *binary, size_t *bytes);
    void (*free)(void *state);
};

/* What part->load() returned, calling it the first time. */
void *binary_part(struct binary *binary, const struct binary_part *part);

/* Accounts for memory that a part has gained since it was loaded. */
void binary_charge(struct binary *binary, size_t bytes);

/* The function around `address`, according to .eh_frame or .debug_frame. */
bool cfi_function_at(struct binary *binary, uint64_t address, struct extent *function);

/*
 * If the FDE at `address` is for the out-of-line part of a function, and so starts with a frame in
 * place, finds the start of the main part.
 */
bool cfi_hot_part(struct binary *binary, uint64_t address, uint64_t *start);

/* The stretch around `address`, which no FDE covers, between the FDEs on either side. */
struct extent cfi_gap_at(struct binary *binary, uint64_t address);

/* The start of the function around `address`, from its FDE or else from its code. */
bool binary_function_start(struct binary *binary, uint64_t address, uint64_t *start);
