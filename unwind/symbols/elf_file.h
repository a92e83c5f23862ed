/*
 * The sections of an untrusted little-endian ELF file, read with pread() and only when asked for.
 * No size that the file claims turns into an allocation without a limit.
 */
#pragma once

#include <gelf.h>
#include <glib.h>
#include <stdbool.h>

struct elf_file {
    int fd; /* borrowed */
    bool is_64;
    uint16_t machine;
    uint64_t size;
    GElf_Shdr *sections;
    size_t section_count;
    char *section_names;
    size_t section_names_size;
    char *build_id; /* in hexadecimal, or NULL */
};
typedef struct elf_file ElfFile;

/* NULL if `fd` is not an ELF file with section headers. */
struct elf_file *elf_file_open(int fd);
void elf_file_close(struct elf_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ElfFile, elf_file_close)

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *section);

/* Whether the section's bytes are in the file: not so for the code of a debug file. */
bool elf_file_holds(const struct elf_file *file, const GElf_Shdr *section);

/* These return only sections that the file holds, or NULL. `file` may be NULL. */
const GElf_Shdr *elf_file_section(const struct elf_file *file, const char *name);
const GElf_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type);
const GElf_Shdr *elf_file_linked_section(const struct elf_file *file, const GElf_Shdr *section);

/* Reads up to `size` bytes from `offset` within a section. Returns how many. */
size_t elf_file_read(const struct elf_file *file, const GElf_Shdr *section, uint64_t offset,
                     void *bytes, size_t size);

#define ELF_STRING_MAX 4096

/* The string at `offset` within a section, cut to fit. NULL if it is empty or not there. */
char *elf_file_read_string(const struct elf_file *file, const GElf_Shdr *section, uint64_t offset,
                           char buffer[ELF_STRING_MAX]);

/* Reads up to ELF_SYMBOL_BATCH symbols from number `first` on. Returns how many. */
#define ELF_SYMBOL_BATCH 2048
size_t elf_file_read_symbols(const struct elf_file *file, const GElf_Shdr *table, uint64_t first,
                             GElf_Sym *symbols, size_t count);

/* A build ID in hexadecimal, or NULL if it is empty or too long. */
#define ELF_BUILD_ID_MAX 64
char *elf_build_id_text(const uint8_t *bytes, size_t size);
