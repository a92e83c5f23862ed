/*
 * The stack walk: registers, memory and mappings in, frames and a verdict out.
 *
 * An unwinder belongs to one thread. It never waits for a file, and on a cache hit
 * it takes no lock, allocates nothing and makes no system call.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "unwind/arch.h"
#include "unwind/dso.h"
#include "unwind/jit_trust.h"

#define UNWIND_MAX_FRAMES 4096

/* Bytes copied from the target. A byte outside every region is unknown, never zero. */
struct memory_region {
    uint64_t start;
    size_t size;
    const uint8_t *bytes;
};

enum mapping_kind {
    MAPPING_FILE, /* `dso` is NULL if the file could not be opened */
    MAPPING_JIT,  /* executable memory that holds no ELF file */
};

/* Executable memory, which held from `from_ns` until just before `until_ns`. */
struct mapping {
    uint64_t start, end, file_offset;
    uint64_t from_ns, until_ns;
    enum mapping_kind kind;
    struct dso *dso;
    const void *owner;       /* handed back in each frame */
    struct jit_trust *trust; /* the owner's, in case this holds generated code */
};

/*
 * One program's mappings, in order of `start`. They overlap only where they held at different
 * times. `version` differs between any two address spaces and after any change, and nothing has
 * changed since `changed_ns`, so look-ups for later samples may be cached under it.
 */
struct address_space {
    const struct mapping *mappings;
    size_t count;
    uint64_t version;
    uint64_t changed_ns;
};

struct unwind_input {
    enum arch_id arch;
    uint64_t time_ns;
    struct registers registers;
    bool in_kernel; /* the registers are those with which the thread entered the kernel */
    bool skewed;    /* a precise event: pc may be some instructions older than all the rest */
    /*
     * In any order. The first starts at sp. Others may hold more of that stack, the red zone,
     * other stacks of the thread, and the code around pc.
     */
    const struct memory_region *regions;
    size_t region_count;
    const struct address_space *space;
};

/*
 * `address` lies inside the sampled instruction, or inside the call that a return address
 * follows. It is an ELF virtual address where the mapping has a usable DSO, a file offset where
 * it has none, and the address in memory for JIT code.
 */
struct frame {
    const void *owner;
    uint64_t address;
};

/* Why the walk ended. Only the first is a claim that the stack is whole. */
enum verdict {
    VERDICT_WHOLE,
    VERDICT_STACK_CUT,
    VERDICT_TOO_DEEP,
    VERDICT_UNMAPPED,
    VERDICT_NO_FILE,
    VERDICT_NO_RULE,
    VERDICT_BAD_FRAME,
    VERDICT_NO_REGISTER,
    VERDICT_JIT,
    VERDICT_SKEWED,
    VERDICT_UNSUPPORTED_ARCH,
    VERDICT_COUNT,
};

/* The word in `[incomplete:REASON]`, and a sentence on what to do about it. */
const char *verdict_name(enum verdict verdict);
const char *verdict_remedy(enum verdict verdict);

struct unwind_result {
    const struct frame *frames; /* leaf first; valid until the next walk */
    size_t count;
    enum verdict verdict;
    bool has_jit;
    /*
     * If set, the rest means nothing: walk again after dso_load(). Each round gets at least one
     * frame further, and the same DSO may be named again. Not a new reference.
     */
    struct dso *needs_load;
};

struct unwinder;

struct unwinder *unwinder_new(struct dso_cache *cache);
void unwinder_free(struct unwinder *unwinder);

/* Walks happen between these two. Outside them the cache may free what the walks were using. */
void unwinder_enter(struct unwinder *unwinder);
void unwinder_leave(struct unwinder *unwinder);

void unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input,
                   struct unwind_result *result);

/* One step of a walk, as `profctl explain` shows it. */
struct unwind_step {
    struct frame frame;
    uint64_t pc, sp;
    const char *source; /* ".eh_frame", "analysis", ...; NULL if there was no rule */
    const char *rule;   /* "cfa = rsp+16, ra at cfa-8" */
    uint64_t read_at;   /* where the return address was; 0 if in a register */
    uint64_t value;     /* the return address */
    bool found;         /* whether `value` could be had */
};

typedef void unwind_step_fn(const struct unwind_step *step, void *context);

/* unwinder_walk(), reporting each step. */
void unwinder_trace(struct unwinder *unwinder, const struct unwind_input *input,
                    struct unwind_result *result, unwind_step_fn *report, void *context);
