#include "tests/unit/unit.h"

#include <glib.h>

#include "daemon/service/budget.h"

#define MB (1U << 20)

static const struct budget_limits limits = {
    .cpus = 0.01, .memory_bytes = 100 * MB, .frequency = 1000, .cache_bytes = 24 * MB};

/* Ten periods in which each hertz costs `cost` of a CPU. */
static void run(struct budget *budget, double cost, uint64_t memory_bytes, bool on_demand)
{
    for (int i = 0; i < 10; i++)
        budget_review(
            budget, &limits,
            &(struct budget_period){10, 10 * cost * budget->frequency, memory_bytes, on_demand});
}

static void the_rate_settles_under_the_limit_and_comes_back(G_GNUC_UNUSED void **state)
{
    struct budget budget;
    budget_reset(&budget, &limits);
    run(&budget, 5e-5, MB, false);
    assert_in_range(budget.frequency, 100, 200);
    unsigned settled = budget.frequency;
    run(&budget, 5e-5, MB, false);
    assert_int_equal(budget.frequency, settled);
    run(&budget, 1e-7, MB, false);
    assert_int_equal(budget.frequency, 1000);
}

static void a_burst_or_an_attach_leaves_it_alone(G_GNUC_UNUSED void **state)
{
    struct budget budget;
    budget_reset(&budget, &limits);
    budget_review(&budget, &limits, &(struct budget_period){10, 0.35, MB, false});
    run(&budget, 1e-3, MB, true);
    assert_int_equal(budget.frequency, 1000);
}

static void memory_takes_the_cache_first_and_never_all_sampling(G_GNUC_UNUSED void **state)
{
    struct budget budget;
    budget_reset(&budget, &limits);
    budget_review(&budget, &limits, &(struct budget_period){10, 0, 101 * MB, false});
    assert_int_equal(budget.cache_bytes, 6 * MB);
    assert_int_equal(budget.frequency, 1000);
    run(&budget, 0, 101 * MB, false);
    assert_int_equal(budget.cache_bytes, MB);
    assert_int_equal(budget.frequency, 125);
    run(&budget, 0, 90 * MB, false);
    assert_int_equal(budget.frequency, 125);
    run(&budget, 0, 50 * MB, false);
    assert_int_equal(budget.cache_bytes, 24 * MB);
    assert_int_equal(budget.frequency, 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_settles_under_the_limit_and_comes_back),
        cmocka_unit_test(a_burst_or_an_attach_leaves_it_alone),
        cmocka_unit_test(memory_takes_the_cache_first_and_never_all_sampling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
