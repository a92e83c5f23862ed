/* The contents of .debug_frame, from a binary or its separate debug file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "unwind/dso.h"

/* Blocks. Returns the section, decompressed, to g_free(), or NULL. */
uint8_t *debug_frame_read(struct dso *dso, size_t *size);
