/* Two profiles on one scale, and which of their differences are more than sampling noise. */
#pragma once

#include "profctl/functions.h"

enum comparison_unit {
    UNIT_CORES,
    UNIT_THREADS, /* waiting, on average */
    UNIT_EVENTS_PER_SECOND,
    UNIT_PERCENT, /* of each profile's own total, where a rate is not known */
};

typedef struct comparison {
    struct calltree *tree;
    GArray *functions;
    const char *names[SIDE_COUNT];
    enum comparison_unit unit;
    double scale[SIDE_COUNT];   /* from a count to the unit */
    double quantum[SIDE_COUNT]; /* the count that one sample stands for */
    double threshold;           /* the evidence that a change needs */
} Comparison;

/* The profiles and names must outlive the comparison. */
struct comparison *comparison_new(const struct profile *before, const struct profile *after,
                                  const char *const names[SIDE_COUNT], bool threads);
void comparison_free(struct comparison *comparison);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Comparison, comparison_free)

/* From one count to the other, in the unit; 0 if that is within noise. */
double comparison_change(const struct comparison *comparison, double before, double after);

/* "cores", "%", ... */
const char *comparison_unit_name(const struct comparison *comparison);
/* A value in the unit, without its name. The caller frees these. */
char *comparison_format(const struct comparison *comparison, double value);
/* "Before: NAME, 1,234 samples at ..." */
char *comparison_describe_side(const struct comparison *comparison, enum side side);
/* What is compared, and both totals. */
char *comparison_describe(const struct comparison *comparison);
