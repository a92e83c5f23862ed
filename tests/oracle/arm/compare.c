/*
 * Holds the analysis to a compiler's CFI, which reaches code that no run does. Reads addresses of
 * instructions, with the Thumb bit, and prints a line for each where the two differ.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/oracle/space.h"
#include "unwind/arch/aarch64/decode.h"
#include "unwind/arch/arm/decode.h"
#include "unwind/arch/arm/mode.h"
#include "unwind/arch/arm_common/analysis.h"
#include "unwind/arch/arm_common/model.h"
#include "unwind/dso_private.h"

/* Rules from different registers may both be right, so only their return addresses compare. */
static bool agree(const struct rule *a, const struct rule *b)
{
    bool same_place = a->pc.kind != b->pc.kind || location_equal(a->pc, b->pc);

    return same_place && (a->cfa.base != b->cfa.base || location_equal(a->cfa, b->cfa));
}

static void compare_rule(struct code *code, uint64_t address, bool is_return)
{
    const struct architecture *arch = binary_architecture(code->binary);
    struct code_site site = {address & ~UINT64_C(1), is_return, is_return && address & 1};
    struct rule truth, found;

    if (!eh_frame_rule(code->binary, site, &truth) && !debug_frame_rule(code->binary, site, &truth))
        return;
    if (!analysis_rule(code, address, is_return, NULL, &found))
        found = RULE_INIT(RULE_NONE, SOURCE_ANALYSIS);
    if (truth.kind != RULE_CALL || (found.kind == RULE_CALL && agree(&truth, &found))) {
        puts("same");
        return;
    }

    g_autofree char *said = rule_describe(&found, arch), *meant = rule_describe(&truth, arch);
    printf("%s %#" PRIx64 "%s: %.30s, but %.30s\n", found.kind == RULE_NONE ? "none" : "other",
           site.address, is_return ? " after a call" : "", said, meant);
}

static void compare_at(struct code *code, uint64_t address)
{
    struct position position = {.address = address};
    struct instruction instruction;
    struct extent function;
    uint64_t start;

    code_decode(code, &position, &instruction);
    if (instruction.control == CONTROL_PADDING)
        return;
    compare_rule(code, address, false);
    if (instruction.control == CONTROL_CALL)
        compare_rule(code, position.address, true);
    if (code->set == &arm_instruction_set && !(address & 2) &&
        arm_looks_like_thumb(code, address & ~UINT64_C(1)) != (address & 1))
        printf("mode %#" PRIx64 "\n", address);
    if (cfi_function_at(code->binary, address, &function) &&
        !(code_function_start(code, address, &start) && start / 2 == function.start / 2))
        printf("start %#" PRIx64 "\n", address);
}

int main(int argc, char **argv)
{
    struct dso_cache *cache = dso_cache_new(SIZE_MAX);
    struct space *space = space_new(cache);
    struct dso *dso = argc == 2 ? space_open(space, argv[1]) : NULL;
    char line[32];

    if (!dso)
        errx(2, "usage: compare FILE <ADDRESSES");

    struct code code = {.binary = dso_lock_binary(dso)};
    code.set = binary_architecture(code.binary)->id == ARCH_ARM ? &arm_instruction_set
                                                                : &aarch64_instruction_set;
    while (fgets(line, sizeof line, stdin))
        compare_at(&code, strtoull(line, NULL, 16));
    dso_unlock_binary(dso);
    dso_unref(dso);
    space_free(space);
    dso_cache_free(cache);
    return 0;
}
