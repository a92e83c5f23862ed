#include "daemon/sample_input.h"

#include <glib.h>

#define NONE 0xff
#define ARM_PC 15

/* perf has rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, then rip, flags and segments, then r8 to r15. */
static const uint8_t x86_64_dwarf_numbers[] = {0,    3,    2,    1,    4,    5,    6,    7,
                                               NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE,
                                               8,    9,    10,   11,   12,   13,   14,   15};

static enum arch_id arch_of(const struct sample *sample)
{
    bool wide = sample->abi == SAMPLE_ABI_64;
    switch (sample->machine) {
    case MACHINE_X86_64:
        return wide ? ARCH_X86_64 : ARCH_UNKNOWN;
    case MACHINE_AARCH64:
        return wide ? ARCH_AARCH64 : ARCH_ARM;
    case MACHINE_ARM:
        return ARCH_ARM;
    default:
        return ARCH_UNKNOWN;
    }
}

static unsigned dwarf_number(enum arch_id arch, unsigned index)
{
    switch (arch) {
    case ARCH_X86_64:
        return index < G_N_ELEMENTS(x86_64_dwarf_numbers) ? x86_64_dwarf_numbers[index] : NONE;
    case ARCH_AARCH64:
        return index < REGISTER_COUNT ? index : NONE;
    case ARCH_ARM:
        return index < ARM_PC ? index : NONE;
    default:
        return NONE;
    }
}

static void convert_registers(const struct sample *sample, enum arch_id arch,
                              struct registers *registers)
{
    uint64_t width = sample->abi == SAMPLE_ABI_32 ? UINT32_MAX : UINT64_MAX;
    const uint64_t *value = sample->registers;
    registers->pc = sample_register(sample, machine_registers(sample->machine)->pc);
    registers->known = 0;
    for (uint64_t rest = sample->register_mask; rest; rest &= rest - 1, value++) {
        unsigned number = dwarf_number(arch, __builtin_ctzll(rest));
        /* An NMI in the x86-64 kernel reports the registers that it cannot find as -1. */
        if (number == NONE || (sample->in_kernel && *value == UINT64_MAX))
            continue;
        registers->value[number] = *value & width;
        registers->known |= UINT32_C(1) << number;
    }
}

bool sample_has_user_state(const struct sample *sample)
{
    return sample->abi != SAMPLE_ABI_NONE && (!sample->in_kernel || sample->regions[0].start != 0);
}

void sample_to_input(const struct sample *sample, struct memory_region *regions,
                     struct unwind_input *input)
{
    input->arch = arch_of(sample);
    input->time_ns = sample->time_ns;
    input->in_kernel = sample->in_kernel;
    input->skewed = sample->skewed;
    convert_registers(sample, input->arch, &input->registers);

    for (size_t i = 0; i < sample->region_count; i++) {
        const struct sample_region *region = &sample->regions[i];
        regions[i] = (struct memory_region){region->start, region->size, region->bytes};
    }
    input->regions = regions;
    input->region_count = sample->region_count;
}
