/*
 * Small reads of a file by threads that must not wait. What is in the page cache is read on the
 * spot. The rest, and everything on a file system that cannot tell, is read in larger chunks by a
 * caller that may block, and kept for those that may not.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct file_reader;

struct file_reader *file_reader_new(int fd, uint64_t file_size);
void file_reader_free(struct file_reader *reader);

/* Returns how many bytes there were, or -EAGAIN if that would mean waiting. */
ssize_t file_reader_read(struct file_reader *reader, uint64_t offset, void *buffer, size_t size,
                         bool may_block);

size_t file_reader_bytes(const struct file_reader *reader);

/* Blocks. Returns exactly `size` bytes to g_free(), or NULL. */
void *file_read_range(int fd, uint64_t offset, size_t size);
