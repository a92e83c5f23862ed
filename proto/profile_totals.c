#include "proto/profile_totals.h"

#include <stdlib.h>

static uint64_t shortest_period(const struct profile *profile)
{
    uint64_t shortest = 0;
    for (uint32_t i = 0; i < profile_sizes(profile).windows; i++) {
        uint64_t period = profile_get_window(profile, i)->period_ns;
        if (period && (!shortest || period < shortest))
            shortest = period;
    }
    return shortest;
}

double *profile_totals(const struct profile *profile)
{
    struct profile_sizes sizes = profile_sizes(profile);
    uint64_t period_ns = shortest_period(profile);
    double *totals = g_new0(double, sizes.stacks);
    for (uint32_t window = 0; window < sizes.windows; window++) {
        double weight = profile_window_weight(profile_get_window(profile, window), period_ns);
        size_t count;
        const struct profile_entry *entries = profile_get_entries(profile, window, &count);
        for (size_t i = 0; i < count; i++)
            totals[entries[i].stack] += entries[i].count * weight;
    }
    return totals;
}

static int compare_starts(const void *a, const void *b)
{
    const struct profile_window *first = a, *second = b;
    return (first->start_ms > second->start_ms) - (first->start_ms < second->start_ms);
}

static void summarize_times(const struct profile *profile, struct profile_summary *summary)
{
    uint32_t count = profile_sizes(profile).windows;
    g_autofree struct profile_window *windows = g_new(struct profile_window, count + 1);
    for (uint32_t i = 0; i < count; i++)
        windows[i] = *profile_get_window(profile, i);
    qsort(windows, count, sizeof *windows, compare_starts);

    bool all_known = true;
    for (const struct profile_window *window = windows; window < windows + count; window++) {
        summary->lost += window->lost;
        summary->missed_system_ns += window->missed_system_ns;
        summary->mixed_periods |= window->period_ns && window->period_ns != summary->period_ns;
        all_known &= window->period_ns && window->end_ms;
        if (!summary->end_ms)
            summary->start_ms = summary->end_ms = window->start_ms;
        if (window->end_ms > summary->end_ms) {
            summary->covered_ms += window->end_ms - MAX(window->start_ms, summary->end_ms);
            summary->end_ms = window->end_ms;
        }
    }
    summary->timed = all_known && summary->covered_ms > 0;
}

/* By node: whether it or a caller is a frame of user code. */
static bool *find_user_nodes(const struct profile *profile)
{
    uint32_t count = profile_sizes(profile).nodes;
    bool *in_user = g_new0(bool, count);
    for (uint32_t id = 1; id < count; id++) {
        const struct profile_node *node = profile_get_node(profile, id);
        enum frame_kind kind = profile_get_frame(profile, node->frame)->kind;
        in_user[id] = in_user[node->caller] || kind == FRAME_USER || kind == FRAME_JIT;
    }
    return in_user;
}

struct profile_summary profile_summarize(const struct profile *profile)
{
    struct profile_summary summary = {.period_ns = shortest_period(profile)};
    summarize_times(profile, &summary);

    g_autofree bool *in_user = find_user_nodes(profile);
    for (uint32_t window = 0; window < profile_sizes(profile).windows; window++) {
        double weight =
            profile_window_weight(profile_get_window(profile, window), summary.period_ns);
        size_t count;
        const struct profile_entry *entries = profile_get_entries(profile, window, &count);
        for (size_t i = 0; i < count; i++) {
            const struct profile_stack *stack = profile_get_stack(profile, entries[i].stack);
            double weighted = entries[i].count * weight;
            summary.samples += entries[i].count;
            summary.total += weighted;
            if (stack->incomplete)
                summary.incomplete += weighted;
            else if (stack->node && !in_user[stack->node])
                summary.kernel_only += weighted;
            else
                summary.whole += weighted;
        }
    }
    return summary;
}
