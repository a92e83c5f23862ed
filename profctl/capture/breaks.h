/* Where a profile's incomplete stacks broke off, and why. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "proto/profile.h"

/* The strings belong to the profile. */
struct stack_break {
    const char *reason;
    const char *file;     /* "" if there is none */
    const char *function; /* the outermost that was found; NULL if not even the first was */
    double count;
};

/* Returns struct stack_break, commonest first. */
GArray *breaks_find(const struct profile *profile);

/* `remedies` has a sentence for each reason. */
void breaks_write(FILE *stream, const struct profile *profile, const GArray *breaks,
                  const json_t *remedies);

/* Writes the "steps" of a daemon's reply. `reason` is NULL for a whole stack. */
void breaks_write_steps(FILE *stream, const json_t *steps, const char *reason);
