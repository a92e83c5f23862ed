/*
 * Keeps, for `profctl explain`, the steps of one sample for each place and reason that a walk ended
 * with. Steps show stack contents, so only a private daemon ever starts this; it then covers the
 * whole process. Any thread may call these.
 */
#pragma once

#include <jansson.h>

#include "daemon/pipeline.h"
#include "unwind/unwinder.h"

void witness_start(void);

/* Sees a finished walk, and may walk again to note its steps. Costs one load until started. */
void witness_see(struct unwinder *unwinder, const struct unwind_input *input,
                 struct unwind_result *result);

/*
 * The steps of a sample whose outermost frame is in `function`, or in anything if that is NULL.
 * Returns NULL if there is none.
 */
json_t *witness_recall(struct pipeline *pipeline, const char *reason, const char *function);
