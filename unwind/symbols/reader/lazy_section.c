/*
 * A stream can only be inflated forwards. On the way through a large one, the blocks that nobody
 * asked for are thrown away, and the inflater's state is saved now and then to start again from.
 */
#include "unwind/symbols/reader/lazy_section.h"

#include <glib.h>
#include <isa-l/igzip_lib.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#define ZLIB_HEADER_SIZE 2
#define INPUT_SIZE (32 << 10)
/* Up to this size, keeping all that has been passed is cheaper than being able to go back. */
#define KEEP_ALL_BLOCKS 24
#define MAX_CHECKPOINTS 256
#define MIN_CHECKPOINT_SPACING 12

struct checkpoint {
    struct inflate_state state;
    uint64_t consumed;
};

struct lazy_section {
    struct stored_section stored;
    uint8_t *memory;
    size_t block_count, next_block, resident_blocks;
    size_t allowed_blocks, furthest_block, returns; /* see make_room() */
    size_t spacing; /* blocks between checkpoints; 0 if every block is kept */
    GPtrArray *checkpoints;

    struct inflate_state zlib;
    ZSTD_DStream *zstd;
    uint64_t read; /* of the stored bytes */
    ZSTD_inBuffer input;
    uint8_t input_bytes[INPUT_SIZE];
};

static GSList *sections;
static uint64_t max_resident_blocks = KEEP_ALL_BLOCKS;

void lazy_sections_limit(uint64_t bytes)
{
    max_resident_blocks = MAX(bytes / LAZY_BLOCK_SIZE, KEEP_ALL_BLOCKS);
}

static bool refill(struct lazy_section *section)
{
    const struct stored_section *stored = &section->stored;
    ssize_t got = pread(stored->fd, section->input_bytes,
                        MIN(INPUT_SIZE, stored->stored_size - section->read),
                        (off_t)(stored->offset + section->read));

    section->input = (ZSTD_inBuffer){.src = section->input_bytes, .size = MAX(got, 0)};
    section->read += section->input.size;
    return got > 0;
}

/* Goes as far as the input or the output allows. False at the stream's end or at an error. */
static bool inflate_some(struct lazy_section *section, ZSTD_outBuffer *output)
{
    ZSTD_inBuffer *input = &section->input;
    struct inflate_state *state = &section->zlib;

    if (section->zstd)
        return !ZSTD_isError(ZSTD_decompressStream(section->zstd, output, input));

    state->next_in = section->input_bytes + input->pos;
    state->avail_in = input->size - input->pos;
    state->next_out = (uint8_t *)output->dst + output->pos;
    state->avail_out = output->size - output->pos;
    int result = isal_inflate(state);
    input->pos = input->size - state->avail_in;
    output->pos = output->size - state->avail_out;
    return result == ISAL_DECOMP_OK && state->block_state != ISAL_BLOCK_FINISH;
}

static void save_checkpoint(struct lazy_section *section)
{
    struct checkpoint *checkpoint = g_new(struct checkpoint, 1);

    checkpoint->state = section->zlib;
    checkpoint->consumed = section->read - (section->input.size - section->input.pos);
    g_ptr_array_add(section->checkpoints, checkpoint);
}

static void inflate_next_block(struct lazy_section *section, void *block)
{
    ZSTD_outBuffer output = {.dst = block, .size = LAZY_BLOCK_SIZE};

    if (section->spacing && section->next_block == section->checkpoints->len * section->spacing)
        save_checkpoint(section);
    while (inflate_some(section, &output) && output.pos < output.size &&
           (section->input.pos < section->input.size || refill(section)))
        continue;
    section->next_block++;
}

static void keep_next_block(struct lazy_section *section)
{
    uint8_t *block = section->memory + section->next_block * LAZY_BLOCK_SIZE;

    /* This is where the memory cap is met. */
    if (mmap(block, LAZY_BLOCK_SIZE, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE, -1, 0) == MAP_FAILED)
        _exit(EXIT_FAILURE);
    inflate_next_block(section, block);
    section->resident_blocks++;
}

static void drop_blocks(struct lazy_section *section)
{
    if (mmap(section->memory, section->block_count * LAZY_BLOCK_SIZE, PROT_NONE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) == MAP_FAILED)
        _exit(EXIT_FAILURE);
    section->resident_blocks = 0;
}

static void seek(struct lazy_section *section, size_t block)
{
    static uint8_t discarded[LAZY_BLOCK_SIZE];

    if (section->checkpoints->len > 0) {
        size_t nearest = MIN(block / section->spacing, section->checkpoints->len - 1);
        const struct checkpoint *checkpoint = section->checkpoints->pdata[nearest];
        if (section->next_block > block || section->next_block < nearest * section->spacing) {
            section->zlib = checkpoint->state;
            section->read = checkpoint->consumed;
            section->input.size = section->input.pos = 0;
            section->next_block = nearest * section->spacing;
        }
    }
    while (section->next_block < block)
        inflate_next_block(section, discarded);
}

/* One pass through a section needs little of it at a time. More is allowed if it keeps going back.
 */
static void make_room(struct lazy_section *section, size_t block)
{
    section->returns += block < section->furthest_block;
    section->furthest_block = MAX(section->furthest_block, block);
    if (section->resident_blocks < section->allowed_blocks)
        return;
    if (section->returns > section->allowed_blocks / 4 &&
        section->allowed_blocks < max_resident_blocks)
        section->allowed_blocks = MIN(2 * section->allowed_blocks, max_resident_blocks);
    else
        drop_blocks(section);
    section->returns = 0;
}

static void bring_in(struct lazy_section *section, size_t block)
{
    if (section->spacing) {
        make_room(section, block);
        seek(section, block);
    }
    while (section->next_block <= block)
        keep_next_block(section);
}

/* The fault is in code that reads a section, so never inside malloc(), which is safe to call. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    for (GSList *item = sections; item; item = item->next) {
        struct lazy_section *section = item->data;
        size_t block = ((uintptr_t)info->si_addr - (uintptr_t)section->memory) / LAZY_BLOCK_SIZE;
        if (block < section->block_count) {
            bring_in(section, block);
            return;
        }
    }
    _exit(EXIT_FAILURE);
}

void lazy_section_add(const struct stored_section *stored, uint8_t *memory)
{
    struct lazy_section *section = g_new0(struct lazy_section, 1);

    section->stored = *stored;
    section->memory = memory;
    section->block_count = (stored->size + LAZY_BLOCK_SIZE - 1) / LAZY_BLOCK_SIZE;
    section->allowed_blocks = KEEP_ALL_BLOCKS;
    section->checkpoints = g_ptr_array_new();
    if (stored->compression == COMPRESSION_ZSTD) {
        section->zstd = ZSTD_createDStream(); /* whose state cannot be saved */
    } else {
        isal_inflate_init(&section->zlib);
        section->read = MIN(ZLIB_HEADER_SIZE, stored->stored_size);
        if (section->block_count > KEEP_ALL_BLOCKS)
            section->spacing = MAX(section->block_count / MAX_CHECKPOINTS, MIN_CHECKPOINT_SPACING);
    }

    if (!sections)
        sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO},
                  NULL);
    sections = g_slist_prepend(sections, section);
}
