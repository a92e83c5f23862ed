/* Turns a sample, with perf's numbering of registers, into what the unwinder takes. */
#pragma once

#include "collectors/sample.h"
#include "unwind/unwinder.h"

/* Whether the task was running a program at all, unlike a kernel thread or an io_uring worker. */
bool sample_has_user_state(const struct sample *sample);

/* Sets all but `space`. `regions` has room for SAMPLE_MAX_REGIONS, and `input` points to it. */
void sample_to_input(const struct sample *sample, struct memory_region *regions,
                     struct unwind_input *input);
