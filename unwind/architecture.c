#include "unwind/architecture.h"

#include <glib.h>

static const struct architecture *const architectures[] = {
    &architecture_x86_64,
    &architecture_aarch64,
    &architecture_arm,
};

const struct architecture *architecture_by_id(enum arch_id id)
{
    for (size_t i = 0; i < G_N_ELEMENTS(architectures); i++)
        if (architectures[i]->id == id)
            return architectures[i];
    return NULL;
}

const struct architecture *architecture_by_machine(unsigned elf_machine, unsigned word_size)
{
    for (size_t i = 0; i < G_N_ELEMENTS(architectures); i++)
        if (architectures[i]->elf_machine == elf_machine &&
            architectures[i]->word_size == word_size)
            return architectures[i];
    return NULL;
}
