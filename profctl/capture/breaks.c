#include "profctl/capture/breaks.h"

#include "profctl/describe.h"
#include "proto/text.h"

#define MAX_ROWS 25

static struct stack_break break_of(const struct profile *profile, const struct profile_stack *stack)
{
    struct stack_break found = {profile_get_string(profile, stack->incomplete), "", NULL, 0};
    const struct profile_node *node = profile_get_node(profile, stack->node);
    while (node->caller)
        node = profile_get_node(profile, node->caller);
    const struct profile_frame *frame = profile_get_frame(profile, node->frame);
    if (frame->kind == FRAME_KERNEL || frame->kind == FRAME_STATE || !frame->name)
        return found;
    found.function = profile_get_string(profile, frame->name);
    found.file = profile_get_string(profile, profile_get_object(profile, frame->object)->path);
    return found;
}

static int compare_places(const void *first, const void *second)
{
    const struct stack_break *a = first, *b = second;
    int order = g_strcmp0(a->reason, b->reason);
    if (order == 0)
        order = g_strcmp0(a->file, b->file);
    return order ? order : g_strcmp0(a->function, b->function);
}

static int compare_counts(const void *first, const void *second)
{
    const struct stack_break *a = first, *b = second;
    return (a->count < b->count) - (a->count > b->count);
}

GArray *breaks_find(const struct profile *profile)
{
    g_autofree double *counts = profile_totals(profile);
    g_autoptr(GArray) each = g_array_new(false, false, sizeof(struct stack_break));
    for (uint32_t id = 1; id < profile_sizes(profile).stacks; id++) {
        const struct profile_stack *stack = profile_get_stack(profile, id);
        if (!stack->incomplete)
            continue;
        struct stack_break found = break_of(profile, stack);
        found.count = counts[id];
        g_array_append_val(each, found);
    }
    g_array_sort(each, compare_places);

    GArray *breaks = g_array_new(false, false, sizeof(struct stack_break));
    for (unsigned i = 0; i < each->len; i++) {
        const struct stack_break *next = &g_array_index(each, struct stack_break, i);
        if (i > 0 && compare_places(next - 1, next) == 0)
            g_array_index(breaks, struct stack_break, breaks->len - 1).count += next->count;
        else
            g_array_append_vals(breaks, next, 1);
    }
    g_array_sort(breaks, compare_counts);
    return breaks;
}

static char *printable_file(const char *path)
{
    g_autofree char *name = path && *path ? g_path_get_basename(path) : g_strdup("-");
    return text_printable(name);
}

static void write_remedies(FILE *stream, const GArray *breaks, double total, const json_t *remedies)
{
    const char *reason;
    const json_t *remedy;
    json_object_foreach((json_t *)remedies, reason, remedy)
    {
        double count = 0;
        for (unsigned i = 0; i < breaks->len; i++)
            if (g_str_equal(g_array_index(breaks, struct stack_break, i).reason, reason))
                count += g_array_index(breaks, struct stack_break, i).count;
        if (count > 0)
            fprintf(stream, "\n%s (%.2f%%): %s\n", reason, 100 * count / total,
                    json_string_value(remedy));
    }
}

void breaks_write(FILE *stream, const struct profile *profile, const GArray *breaks,
                  const json_t *remedies)
{
    struct profile_summary summary = profile_summarize(profile);
    double total = summary.whole + summary.incomplete;
    g_autofree char *count = describe_count(profile_get_info(profile), summary.samples);
    g_autofree char *quality = describe_quality(profile, &summary);
    fprintf(stream, "%s; %s\n", count, quality);
    if (breaks->len == 0) {
        fputs("No stack is broken.\n", stream);
        return;
    }

    fprintf(stream, "\n%7s  %-16s  %-24s  %s\n", "Share", "Reason", "Library",
            "Last function found");
    for (unsigned i = 0; i < MIN(breaks->len, MAX_ROWS); i++) {
        const struct stack_break *row = &g_array_index(breaks, struct stack_break, i);
        g_autofree char *file = printable_file(row->file);
        g_autofree char *function = text_printable(row->function ? row->function : "-");
        fprintf(stream, "%6.2f%%  %-16s  %-24s  %s\n", 100 * row->count / total, row->reason, file,
                function);
    }
    if (breaks->len > MAX_ROWS)
        fprintf(stream, "%7s  and %u rarer ones\n", "", breaks->len - MAX_ROWS);
    write_remedies(stream, breaks, total, remedies);
}

static const char *text_in(const json_t *step, const char *field)
{
    return json_string_value(json_object_get(step, field));
}

static void write_step(FILE *stream, size_t number, const json_t *step)
{
    g_autofree char *function = text_printable(text_in(step, "function"));
    g_autofree char *file = printable_file(text_in(step, "file"));
    fprintf(stream, "#%-3zu %s (%s at %s)\n     pc %s, sp %s\n", number, function, file,
            text_in(step, "address"), text_in(step, "pc"), text_in(step, "sp"));
    if (!text_in(step, "source")) {
        fputs("     no rule\n", stream);
        return;
    }
    fprintf(stream, "     rule from %s: %s\n", text_in(step, "source"), text_in(step, "rule"));
    const char *place = text_in(step, "read_at"), *value = text_in(step, "value");
    if (place)
        fprintf(stream, "     read %s, found %s\n", place, value ? value : "no copy of it");
    else if (value)
        fprintf(stream, "     found %s in a register\n", value);
}

void breaks_write_steps(FILE *stream, const json_t *steps, const char *reason)
{
    fputs("\nOne sample, from its leaf:\n", stream);
    for (size_t i = 0; i < json_array_size(steps); i++)
        write_step(stream, i, json_array_get(steps, i));
    if (reason)
        fprintf(stream, "The walk ends here: %s.\n", reason);
    else
        fputs("That is the root.\n", stream);
}
