#include "profctl/comparison.h"

#include <math.h>
#include <string.h>

#include "profctl/common_names.h"
#include "profctl/describe.h"
#include "proto/text.h"

/* The chance that two samplings of the same work show any function as changed. */
#define FALSE_ALARM_RATE 0.01
/* Waits are timed, not counted: take each millisecond for a sample. */
#define WAIT_QUANTUM_US 1000
/* Some tools write a sample's period in nanoseconds as its count. */
#define MIN_PERIOD_AS_COUNT 100000
#define MIN_STACKS_TO_SEE_PERIOD 10

static double common_divisor(double a, double b)
{
    while (b >= 1) {
        double rest = fmod(a, b);
        a = b;
        b = rest;
    }
    return a;
}

static double find_quantum(const struct calltree_side *side, const struct profile_summary *summary)
{
    const struct profile_info *info = profile_get_info(side->profile);
    if (info->kind != PROFILE_CPU)
        return WAIT_QUANTUM_US;
    if (summary->period_ns)
        return summary->samples > 0 ? summary->total / summary->samples : 1;

    double smallest = INFINITY, divisor = 0;
    uint32_t stacks = profile_sizes(side->profile).stacks;
    for (uint32_t stack = 0; stack < stacks; stack++) {
        if (side->counts[stack] > 0) {
            smallest = MIN(smallest, side->counts[stack]);
            divisor = common_divisor(side->counts[stack], divisor);
        }
    }
    if (info->counts_events && isfinite(smallest))
        return smallest;
    if (divisor >= MIN_PERIOD_AS_COUNT && stacks > MIN_STACKS_TO_SEE_PERIOD)
        return divisor;
    return MIN(smallest, 1);
}

static void choose_scales(struct comparison *comparison)
{
    const struct calltree_side *sides = comparison->tree->sides;
    const struct profile_info *info = profile_get_info(sides[BEFORE].profile);
    struct profile_summary summaries[] = {profile_summarize(sides[BEFORE].profile),
                                          profile_summarize(sides[AFTER].profile)};
    if (summaries[BEFORE].timed && summaries[AFTER].timed)
        comparison->unit = info->kind == PROFILE_CPU ? UNIT_CORES : UNIT_THREADS;
    else if (info->counts_events && summaries[BEFORE].covered_ms && summaries[AFTER].covered_ms)
        comparison->unit = UNIT_EVENTS_PER_SECOND;
    else
        comparison->unit = UNIT_PERCENT;

    for (enum side side = BEFORE; side < SIDE_COUNT; side++) {
        const struct profile_summary *summary = &summaries[side];
        double seconds = (double)summary->covered_ms / 1e3;
        if (comparison->unit == UNIT_PERCENT)
            comparison->scale[side] = summary->total > 0 ? 100 / summary->total : 1;
        else if (comparison->unit == UNIT_EVENTS_PER_SECOND)
            comparison->scale[side] = 1 / seconds;
        else
            comparison->scale[side] = (double)summary->period_ns / 1e9 / seconds;
        comparison->quantum[side] = find_quantum(&sides[side], summary);
    }
}

struct comparison *comparison_new(const struct profile *before, const struct profile *after,
                                  const char *const names[SIDE_COUNT], bool threads)
{
    struct comparison *comparison = g_new(struct comparison, 1);
    g_autoptr(CommonNames) common = common_names_new(before, after);
    struct fold_options options = {.threads = threads,
                                   .join_repeats = true,
                                   .rewrite = common_names_rewrite,
                                   .context = common};
    comparison->tree = calltree_new(before, after, &options);
    comparison->functions = functions_count(comparison->tree);
    memcpy(comparison->names, names, sizeof comparison->names);
    choose_scales(comparison);
    /* Noise exceeds a G statistic of x with a chance below exp(-x/2), and each function has a go.
     */
    comparison->threshold = 2 * log(MAX(comparison->functions->len, 1) / FALSE_ALARM_RATE);
    return comparison;
}

void comparison_free(struct comparison *comparison)
{
    g_array_unref(comparison->functions);
    calltree_free(comparison->tree);
    g_free(comparison);
}

static double log_likelihood_term(double observed, double expected)
{
    return observed > 0 ? observed * log(observed / expected) : 0;
}

double comparison_change(const struct comparison *comparison, double before, double after)
{
    const double *scale = comparison->scale, *quantum = comparison->quantum;
    double samples_before = before / quantum[BEFORE], samples_after = after / quantum[AFTER];
    double samples = samples_before + samples_after;
    /* Had nothing changed, the samples would divide in inverse proportion to their worth. */
    double worth_before = quantum[BEFORE] * scale[BEFORE],
           worth_after = quantum[AFTER] * scale[AFTER];
    double expected_before = samples * worth_after / (worth_before + worth_after);
    double g = 2 * (log_likelihood_term(samples_before, expected_before) +
                    log_likelihood_term(samples_after, samples - expected_before));
    return g > comparison->threshold ? after * scale[AFTER] - before * scale[BEFORE] : 0;
}

const char *comparison_unit_name(const struct comparison *comparison)
{
    static const char *const names[] = {
        [UNIT_CORES] = "cores",
        [UNIT_THREADS] = "threads",
        [UNIT_EVENTS_PER_SECOND] = "events/s",
        [UNIT_PERCENT] = "%",
    };
    return names[comparison->unit];
}

char *comparison_format(const struct comparison *comparison, double value)
{
    if (comparison->unit == UNIT_EVENTS_PER_SECOND)
        return describe_number(value);
    if (comparison->unit == UNIT_PERCENT)
        return g_strdup_printf("%.2f", value);
    return g_strdup_printf(value > 0 && value < 0.001 ? "%.5f" : "%.3f", value);
}

char *comparison_describe_side(const struct comparison *comparison, enum side side)
{
    const struct profile *profile = comparison->tree->sides[side].profile;
    struct profile_summary summary = profile_summarize(profile);
    g_autofree char *name = text_printable(comparison->names[side]);
    g_autofree char *sampling = describe_sampling(profile, &summary);
    return g_strdup_printf("%s %s: %s", side == BEFORE ? "Before:" : "After: ", name, sampling);
}

static char *describe_sum(const struct comparison *comparison, enum side side)
{
    struct profile_summary summary = profile_summarize(comparison->tree->sides[side].profile);
    return summary.period_ns ? describe_time(summary.total * (double)summary.period_ns)
                             : describe_number(summary.total);
}

char *comparison_describe(const struct comparison *comparison)
{
    if (comparison->unit == UNIT_PERCENT)
        return g_strdup("Comparing shares of each total, since folded stacks carry no rate: "
                        "a change to everything alike does not show.");
    const struct calltree_side *sides = comparison->tree->sides;
    double before = sides[BEFORE].total[0] * comparison->scale[BEFORE];
    double after = sides[AFTER].total[0] * comparison->scale[AFTER];
    g_autofree char *from = comparison_format(comparison, before);
    g_autofree char *to = comparison_format(comparison, after);
    g_autofree char *ratio =
        before > 0 ? g_strdup_printf(" (%+.1f%%)", (after / before - 1) * 100) : NULL;
    g_autofree char *sum_before = describe_sum(comparison, BEFORE);
    g_autofree char *sum_after = describe_sum(comparison, AFTER);
    return g_strdup_printf(
        "Comparing average %s: %s before, %s after%s. In all: %s before, %s after.",
        comparison_unit_name(comparison), from, to, ratio ? ratio : "", sum_before, sum_after);
}
