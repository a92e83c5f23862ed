/* Reading folded stacks, as any tool or editor writes them, into a profile's last window. */
#pragma once

#include "proto/profile.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct folded_reader FoldedReader;

struct folded_reader *folded_reader_new(struct profile *profile);
void folded_reader_free(struct folded_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FoldedReader, folded_reader_free)

/*
 * Reads the whole lines at the start of `text`, and removes them. If `last`, reads all of it.
 * An error names the line.
 */
bool folded_reader_feed(struct folded_reader *reader, GString *text, bool last, GError **error);

/* Counts `stack`, which is a line without its count, and changes it. `task` gives the labels. */
void folded_reader_add(struct folded_reader *reader, char *stack, const struct profile_task *task,
                       double count);

/* What the leaves read so far show the profile to be. */
enum profile_kind folded_reader_kind(const struct folded_reader *reader);
