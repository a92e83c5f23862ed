/*
 * Keeps the daemon within its limits on CPU and memory, by choosing a sampling rate and a size for
 * the cache. It only decides: the caller measures, and acts.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct budget_limits {
    double cpus; /* how many CPUs' worth of time may be used */
    uint64_t memory_bytes;
    unsigned frequency; /* the most wanted of each */
    size_t cache_bytes;
};

/* What happened since the last review, which should take in at least one window's naming. */
struct budget_period {
    double seconds, cpu_seconds;
    uint64_t memory_bytes;
    bool on_demand; /* an attach or a query ran, whose cost a lower rate would not cut */
};

struct budget {
    unsigned frequency;
    size_t cache_bytes;
    double credit_seconds; /* CPU time saved up for bursts, such as reading a new program */
    bool settling;         /* the last period began with a change of rate, and bore its cost */
};

void budget_reset(struct budget *budget, const struct budget_limits *limits);
void budget_review(struct budget *budget, const struct budget_limits *limits,
                   const struct budget_period *period);
