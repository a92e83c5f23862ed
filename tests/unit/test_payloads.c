/* The readers of the probe's payloads, in the orders that a full ring and interrupts produce. */
#include "tests/unit/unit.h"

#include "collectors/bpf/extras.h"
#include "collectors/bpf/payload.h"
#include "collectors/bpf/waits.h"

struct payload {
    uint32_t size, head;
    struct piece piece;
    union {
        uint64_t word;
        struct wait wait;
    };
};

static struct payload memory(uint32_t head, uint64_t address)
{
    return (struct payload){.size = sizeof(head) + sizeof(struct piece) + sizeof(uint64_t),
                            .head = head,
                            .piece = {address, PIECE_MEMORY, sizeof(uint64_t)}};
}

static struct payload wait_of(uint64_t blocked_ns, uint64_t queued_ns)
{
    return (struct payload){.size = sizeof(uint32_t) + sizeof(struct piece) + sizeof(struct wait),
                            .head = PAYLOAD_WAIT | PAYLOAD_FIRST,
                            .piece = {1, PIECE_WAIT, sizeof(struct wait)},
                            .wait = {.blocked_ns = blocked_ns, .queued_ns = queued_ns}};
}

static void orphans_are_dropped(void **state)
{
    const struct payload payloads[] = {memory(0, 0x1000), memory(PAYLOAD_FIRST, 0x2000),
                                       memory(PAYLOAD_FIRST, 0x3000), memory(PAYLOAD_LAST, 0x4000)};
    struct extras extras = {0};
    struct sample sample;

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(payloads); i++) {
        assert_int_equal(extras_add(&extras, &payloads[i].head, payloads[i].size),
                         i == 1 || i == 2);
        assert_int_equal(extras_pending(&extras), i > 0);
    }
    extras_apply(&extras, &sample);
    assert_false(extras_pending(&extras));
    assert_int_equal(sample.region_count, 2);
    assert_int_equal(sample.regions[0].start, 0x3000);
    assert_ptr_equal(sample.regions[1].bytes, &payloads[3].word);
}

static void an_orphan_does_not_hold_the_ring_against_waits(void **state)
{
    const struct payload orphan = memory(PAYLOAD_FIRST, 0x1000), wait = wait_of(1, 0);
    struct extras extras = {0};

    (void)state;
    extras_add(&extras, &orphan.head, orphan.size);
    extras_add(&extras, &wait.head, wait.size);
    assert_false(extras_pending(&extras));
}

static void add_up(const struct sample *sample, void *context)
{
    uint64_t *totals = context;

    assert_int_equal(sample->region_count, 1);
    assert_int_equal(sample->regions[0].start, 0x3000);
    totals[sample->kind] += sample->period;
}

static void a_wait_is_gathered_around_a_sample(void **state)
{
    const struct payload payloads[] = {wait_of(1000, 1000), memory(PAYLOAD_WAIT, 0x1000),
                                       wait_of(70, 5), memory(PAYLOAD_FIRST | PAYLOAD_LAST, 0x2000),
                                       memory(PAYLOAD_WAIT | PAYLOAD_LAST, 0x3000)};
    const uint64_t expected[] = {[SAMPLE_SLEEPING] = 70, [SAMPLE_WAITING_FOR_CPU] = 5};
    uint64_t totals[G_N_ELEMENTS(expected)] = {0};
    g_autoptr(GByteArray) partial = g_byte_array_new();

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(payloads); i++)
        waits_add(partial, MACHINE_X86_64, &payloads[i].head, payloads[i].size, add_up, totals);
    assert_memory_equal(totals, expected, sizeof(expected));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(orphans_are_dropped),
        cmocka_unit_test(an_orphan_does_not_hold_the_ring_against_waits),
        cmocka_unit_test(a_wait_is_gathered_around_a_sample),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
