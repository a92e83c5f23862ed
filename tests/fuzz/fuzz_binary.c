/*
 * Asks every question that a walk can ask about addresses all over an ELF file. This is a libFuzzer
 * target, which tests/unit/test_damaged_binaries.c also runs on seeded damage.
 */
#include "tests/fuzz/fuzz_binary.h"

#include "unwind/dso_private.h"

#define SITES 12

static void ignore_source(const struct go_source *source, void *context)
{
    (void)source;
    (void)context;
}

static size_t ask_about(struct binary *binary, struct code_site site)
{
    enum question last = binary->arch->find_successors ? ASK_CALLEES : ASK_LANDING;
    for (enum question question = ASK_SECOND_OPINION; question <= last; question++)
        while (!binary_answer(binary, question_key(question, site)))
            dso_load(binary->dso);
    const struct rule *rule;
    while (!(rule = binary_answer(binary, question_key(ASK_RULE, site))))
        dso_load(binary->dso);
    g_free(rule_describe(rule, binary->arch));
    dso_go_source(binary->dso, site.address, ignore_source, NULL);
    return rule->kind != RULE_NONE;
}

size_t fuzz_binary(const uint8_t *bytes, size_t size)
{
    struct dso_cache *cache = dso_cache_new(SIZE_MAX);
    struct dso *dso = dso_cache_add_image(cache, "input", bytes, size);
    dso_load(dso);
    struct binary *binary = dso->binary;
    struct extent code = binary_code_at(binary, binary_entry(binary));
    size_t rules = 0;
    for (unsigned i = 0; binary->arch && code.size && i < SITES; i++)
        rules += ask_about(binary, (struct code_site){code.start + code.size / SITES * i, i % 2,
                                                      i % 4 == 1 && binary->arch->mode_mask});
    dso_cache_free(cache);
    return rules;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_binary(bytes, size);
    return 0;
}
