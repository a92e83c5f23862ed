#include "daemon/service/budget.h"

#include <glib.h>

#define BURST_SECONDS 30
#define AIM 0.8 /* of the CPU limit, when lowering the rate */
#define STEEPEST_CUT 10
#define LEAST_CACHE_BYTES (1U << 20)
/* Memory depends only a little on the rate, so a limit that cannot be met must not end sampling. */
#define MEMORY_FREQUENCY_FLOOR 8

void budget_reset(struct budget *budget, const struct budget_limits *limits)
{
    *budget = (struct budget){.frequency = limits->frequency,
                              .cache_bytes = limits->cache_bytes,
                              .credit_seconds = limits->cpus * BURST_SECONDS};
}

static unsigned frequency_for_cpu(struct budget *budget, const struct budget_limits *limits,
                                  const struct budget_period *period)
{
    double allowed = limits->cpus * period->seconds, burst = limits->cpus * BURST_SECONDS;
    double credit = budget->credit_seconds + allowed - period->cpu_seconds;
    budget->credit_seconds = CLAMP(credit, 0, burst);
    if (budget->settling)
        return budget->frequency;
    if (credit < 0) {
        double share = MAX(AIM * allowed / period->cpu_seconds, 1.0 / STEEPEST_CUT);
        return MAX((unsigned)(budget->frequency * share), 1);
    }
    if (credit >= burst && 2 * period->cpu_seconds < AIM * allowed)
        return MIN(2 * budget->frequency, limits->frequency);
    return budget->frequency;
}

void budget_review(struct budget *budget, const struct budget_limits *limits,
                   const struct budget_period *period)
{
    unsigned before = budget->frequency;
    unsigned wanted = period->on_demand ? before : frequency_for_cpu(budget, limits, period);
    bool memory_ample = period->memory_bytes < limits->memory_bytes / 4 * 3;
    if (memory_ample) {
        budget->cache_bytes = MIN(2 * budget->cache_bytes, limits->cache_bytes);
    } else if (period->memory_bytes <= limits->memory_bytes) {
        wanted = MIN(wanted, before);
    } else {
        bool halve = budget->cache_bytes == LEAST_CACHE_BYTES && !period->on_demand &&
                     before / 2 >= MAX(limits->frequency / MEMORY_FREQUENCY_FLOOR, 1);
        wanted = MIN(wanted, halve ? before / 2 : before);
        budget->cache_bytes = MAX(budget->cache_bytes / 4, LEAST_CACHE_BYTES);
    }
    budget->frequency = wanted;
    budget->settling = wanted != before;
}
