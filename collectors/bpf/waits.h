/*
 * Reads the waits that a probe reports, without privilege. Each gives a sample for the time that
 * its thread was blocked, and another for the time that it was queued for a CPU.
 */
#pragma once

#include <glib.h>
#include <stddef.h>

#include "collectors/sample.h"

/*
 * Takes each payload of a ring, as extras_add() does, and delivers the waits that have ended. A
 * deep stack's payloads may have samples between them, so they are gathered in `partial`.
 */
void waits_add(GByteArray *partial, enum machine machine, const void *payload, size_t size,
               sample_fn *deliver, void *context);

/*
 * Delivers the waits that are still going on, from where the last sweep left them. The descriptors
 * come from probe.h. One thread at a time may sweep. Returns 0 or a negative errno.
 */
int waits_sweep(int sweep, int buffer, enum machine machine, sample_fn *deliver, void *context);
