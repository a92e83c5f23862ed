#include "tests/unit/unit.h"

#include "daemon/backlog.h"

#define SAMPLES 2000

/* A sample's time is its number, and its stack holds that too. */
struct model {
    GRand *random;
    uint64_t tickets[SAMPLES], last_ticket, last_served;
    bool waits[SAMPLES];
    unsigned added, waiting;
};

static uint64_t draw_ticket(struct model *model)
{
    return g_rand_boolean(model->random) ? ++model->last_ticket : 0;
}

static void add(struct backlog *backlog, struct model *model)
{
    uint64_t number = model->added++;
    struct sample sample = {.time_ns = number,
                            .region_count = 1,
                            .regions = {{0, sizeof number, (const uint8_t *)&number}}};
    model->tickets[number] = draw_ticket(model);
    model->waits[number] = true;
    model->waiting++;
    assert_true(backlog_add(backlog, &sample, model->tickets[number]));
}

static bool retry(const struct sample *sample, uint64_t *ticket, void *context)
{
    struct model *model = context;
    uint64_t number = sample->time_ns;
    assert_memory_equal(sample->regions[0].bytes, &number, sizeof number);
    assert_true(model->waits[number]);
    assert_in_range(model->tickets[number], 0, model->last_served);

    model->waits[number] = g_rand_boolean(model->random);
    model->waiting -= !model->waits[number];
    *ticket = model->tickets[number] = draw_ticket(model);
    return !model->waits[number];
}

static void check(const struct backlog *backlog, const struct model *model)
{
    uint64_t oldest = model->added;
    for (uint64_t number = model->added; number-- > 0;) {
        uint64_t ticket = model->tickets[number];
        assert_false(model->waits[number] && ticket && ticket <= model->last_served);
        oldest = model->waits[number] ? number : oldest;
    }
    assert_int_equal(backlog_is_empty(backlog), model->waiting == 0);
    assert_int_equal(backlog_reaches_back_to(backlog, oldest), model->waiting > 0);
    assert_false(oldest > 0 && backlog_reaches_back_to(backlog, oldest - 1));
}

static void sample_is_retried_once_its_ticket_is_served(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct model model = {.random = random};
    struct backlog backlog = {0};
    while (model.added < SAMPLES) {
        for (int i = 0; i < 5; i++)
            add(&backlog, &model);
        model.last_served = MIN(model.last_served + g_rand_int(random) % 8, model.last_ticket);
        backlog_retry(&backlog, model.last_served, retry, &model);
        check(&backlog, &model);
    }
    assert_int_not_equal(model.waiting, 0);
    assert_int_equal(backlog_clear(&backlog), model.waiting);
    assert_true(backlog_is_empty(&backlog));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sample_is_retried_once_its_ticket_is_served)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
