#include "unwind/file_reader.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define BLOCK_BYTES 512
/* Up to a sixty-fourth of a file is kept in blocks. */
#define FILE_BYTES_PER_BLOCK (UINT64_C(64) * BLOCK_BYTES)
#define MIN_BLOCKS 8
#define MAX_BLOCKS 4096
#define CHUNK_BYTES (64 * 1024)
#define CHUNK_COUNT 96

struct file_reader {
    int fd;
    uint64_t file_size;
    bool always_waits; /* the file system refuses RWF_NOWAIT */
    size_t bytes;

    /* Both are direct-mapped. A tag is the number of what the slot holds, plus one. */
    struct piece {
        uint64_t tag;
        uint8_t *bytes; /* in a chunk, NULL if the file could not be read there */
    } chunks[CHUNK_COUNT];
    size_t block_count;
    struct piece blocks[];
};

struct file_reader *file_reader_new(int fd, uint64_t file_size)
{
    size_t block_count = CLAMP(file_size / FILE_BYTES_PER_BLOCK, MIN_BLOCKS, MAX_BLOCKS);
    size_t bytes = sizeof(struct file_reader) + block_count * sizeof(struct piece);
    struct file_reader *reader = g_malloc0(bytes);
    *reader = (struct file_reader){
        .fd = fd, .file_size = file_size, .bytes = bytes, .block_count = block_count};
    return reader;
}

void file_reader_free(struct file_reader *reader)
{
    for (size_t i = 0; i < CHUNK_COUNT; i++)
        g_free(reader->chunks[i].bytes);
    for (size_t i = 0; i < reader->block_count; i++)
        g_free(reader->blocks[i].bytes);
    g_free(reader);
}

size_t file_reader_bytes(const struct file_reader *reader)
{
    return reader->bytes;
}

void *file_read_range(int fd, uint64_t offset, size_t size)
{
    g_autofree uint8_t *bytes = g_try_malloc(size);
    for (size_t done = 0; bytes && done < size;) {
        ssize_t count = TEMP_FAILURE_RETRY(pread(fd, bytes + done, size - done, offset + done));
        if (count <= 0)
            return NULL;
        done += count;
    }
    return g_steal_pointer(&bytes);
}

static size_t piece_size(const struct file_reader *reader, uint64_t number, size_t unit)
{
    return MIN(unit, reader->file_size - number * unit);
}

static const uint8_t *cached_block(struct file_reader *reader, uint64_t number)
{
    struct piece *block = &reader->blocks[number % reader->block_count];
    if (block->tag == number + 1)
        return block->bytes;
    if (reader->always_waits)
        return NULL;
    if (!block->bytes) {
        block->bytes = g_malloc(BLOCK_BYTES);
        reader->bytes += BLOCK_BYTES;
    }
    struct iovec into = {block->bytes, piece_size(reader, number, BLOCK_BYTES)};
    ssize_t count = preadv2(reader->fd, &into, 1, number * BLOCK_BYTES, RWF_NOWAIT);
    reader->always_waits = count < 0 && errno != EAGAIN;
    block->tag = count == (ssize_t)into.iov_len ? number + 1 : 0;
    return block->tag ? block->bytes : NULL;
}

static void load_chunk(struct file_reader *reader, struct piece *chunk, uint64_t number)
{
    if (chunk->bytes)
        reader->bytes -= piece_size(reader, chunk->tag - 1, CHUNK_BYTES);
    g_free(chunk->bytes);
    size_t size = piece_size(reader, number, CHUNK_BYTES);
    chunk->bytes = file_read_range(reader->fd, number * CHUNK_BYTES, size);
    chunk->tag = number + 1;
    if (chunk->bytes)
        reader->bytes += size;
}

/* Points `*bytes` at `offset`, valid to the end of its block. */
static int locate(struct file_reader *reader, uint64_t offset, bool may_block,
                  const uint8_t **bytes)
{
    uint64_t number = offset / CHUNK_BYTES;
    struct piece *chunk = &reader->chunks[number % CHUNK_COUNT];
    if (chunk->tag != number + 1) {
        const uint8_t *block = cached_block(reader, offset / BLOCK_BYTES);
        if (block) {
            *bytes = block + offset % BLOCK_BYTES;
            return 0;
        }
        if (!may_block)
            return -EAGAIN;
        load_chunk(reader, chunk, number);
    }
    if (!chunk->bytes)
        return -EIO;
    *bytes = chunk->bytes + offset % CHUNK_BYTES;
    return 0;
}

ssize_t file_reader_read(struct file_reader *reader, uint64_t offset, void *buffer, size_t size,
                         bool may_block)
{
    if (offset >= reader->file_size)
        return 0;
    size = MIN(size, reader->file_size - offset);
    size_t done = 0;
    while (done < size) {
        const uint8_t *bytes;
        int error = locate(reader, offset + done, may_block, &bytes);
        if (error == -EAGAIN)
            return error;
        if (error)
            break;
        size_t count = MIN(size - done, BLOCK_BYTES - (offset + done) % BLOCK_BYTES);
        memcpy((uint8_t *)buffer + done, bytes, count);
        done += count;
    }
    return done;
}
