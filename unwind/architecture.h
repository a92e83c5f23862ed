/* An architecture is a table of facts, and the sources of rules that apply to it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "unwind/arch.h"
#include "unwind/jit_trust.h"
#include "unwind/rule.h"

struct binary;
struct instruction_set;
struct unwind_input;

/*
 * A place in the code: the instruction that a frame will execute next. A sampled or interrupted
 * pc and a return address are different things, since a call may be its function's last
 * instruction.
 */
struct code_site {
    uint64_t address; /* without the mode bit; in a binary, an ELF virtual address */
    bool is_return;
    bool mode; /* the Thumb bit of a return address; any other pc does not tell */
};

/* An address inside the sampled instruction, or inside the call. Tables are searched for this. */
static inline uint64_t code_site_inside(struct code_site site)
{
    return site.address - site.is_return;
}

/*
 * Sets all of `rule` and returns true, or has nothing to say about `site`. Runs once for each
 * site, under the binary's lock. See unwind/binary.h for how it gets at the file.
 */
typedef bool rule_source_fn(struct binary *binary, struct code_site site, struct rule *rule);

/* The sources that every architecture can list. */
rule_source_fn eh_frame_rule, debug_frame_rule;

/* A place that control can get to. */
struct reached_site {
    struct code_site site;
    int16_t call;       /* the index of the return site whose callee it is in, or -1 */
    bool callee_unseen; /* a return site's callee may go where it cannot be followed */
};

/* Appends to `sites`, of struct reached_site. True if control also goes where it cannot see. */
typedef bool site_finder_fn(struct binary *binary, struct code_site site, GArray *sites);

/* A frame in code that has no ELF file. Addresses are those of the target's memory. */
struct jit_frame {
    const struct unwind_input *input;
    struct code_site site;
    uint64_t sp, fp;
    bool fp_known;
    bool frameless; /* by the word of its callee */
};

struct architecture {
    enum arch_id id;
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t register_count;
    uint8_t sp, fp;
    /* Or NO_REGISTER. Known in the first frame and after a signal frame, and nowhere else. */
    uint8_t link_register;
    uint8_t mode_mask; /* the bit of a code address that selects the instruction set, or 0 */
    const char *const *register_names;
    const struct instruction_set *instruction_set; /* of the Arm architectures */

    /* Optional. The bits of a return address that pointer authentication leaves alone. */
    uint64_t (*address_mask)(const struct unwind_input *input);

    /* Asked in order until one answers. Ends with NULL. */
    rule_source_fn *const *sources;
    /* Asked when the first answer leads nowhere. It goes by the code alone. */
    rule_source_fn *analyse;
    /* Whether a call ends at `site`. */
    bool (*follows_call)(struct binary *binary, struct code_site site);
    /* Optional. Whether `site`, which follows no call, is where a coroutine's function returns. */
    bool (*ends_coroutine)(struct binary *binary, struct code_site site);
    /* Optional. The start of the function at an address that no FDE covers. */
    bool (*function_start)(struct binary *binary, uint64_t address, uint64_t *start);
    /* Runs for every frame in generated code, uncached. */
    enum jit_finding (*jit_rule)(const struct jit_frame *frame, struct rule *rule);

    /*
     * Only where precise events are skewed. The first finds where control can be a few
     * instructions after a site, callees included. The second finds the start of
     * each function that can be running when a return site is the latest on the stack.
     */
    site_finder_fn *find_successors, *find_callees;
};

extern const struct architecture architecture_x86_64, architecture_aarch64, architecture_arm;

/* These return NULL for an architecture that cannot be unwound. */
const struct architecture *architecture_by_id(enum arch_id id);
const struct architecture *architecture_by_machine(unsigned elf_machine, unsigned word_size);
