#include "unwind/arch/arm_common/bodies.h"

#include <glib.h>

#define MAX_BODIES 256

static void *load_bodies(struct binary *binary, size_t *bytes)
{
    (void)binary;
    *bytes += sizeof(GArray);
    return g_array_new(FALSE, FALSE, sizeof(struct body));
}

static void free_bodies(void *bodies)
{
    g_array_unref(bodies);
}

static const struct binary_part bodies_part = {load_bodies, free_bodies};

struct body *body_find(struct code *code, uint64_t address)
{
    GArray *bodies = binary_part(code->binary, &bodies_part);

    for (guint i = 0; bodies && i < bodies->len; i++)
        if (extent_holds(g_array_index(bodies, struct body, i).extent, address))
            return &g_array_index(bodies, struct body, i);
    return NULL;
}

void body_add(struct code *code, struct extent extent, const struct rule *rule)
{
    GArray *bodies = binary_part(code->binary, &bodies_part);
    struct body body = {.extent = extent, .rule = *rule};

    if (!bodies || bodies->len == MAX_BODIES || code->has_failed || body_find(code, extent.start))
        return;
    g_array_append_val(bodies, body);
    binary_charge(code->binary, sizeof body);
}
