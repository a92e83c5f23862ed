#include "profctl/formats/formats.h"

#include <math.h>
#include <string.h>

#include "profctl/comparison.h"
#include "proto/profile_totals.h"
#include "proto/text.h"

/* flamegraph.pl would take a number that ends the last name for the first of two counts. */
static void protect_trailing_number(GString *line)
{
    size_t start = line->len;
    while (start > 0 && (g_ascii_isdigit(line->str[start - 1]) || line->str[start - 1] == '.'))
        start--;
    if (start > 0 && g_ascii_isdigit(line->str[start]) && line->str[start - 1] == ' ')
        line->str[start - 1] = '_';
}

/* Writes a line for each node that has a count, with a column for each side. */
static void write_lines(FILE *stream, const struct calltree *tree, const double *scales, bool whole)
{
    g_autoptr(GString) stack = g_string_new(NULL), line = g_string_new(NULL);
    g_autoptr(GArray) ends = g_array_new(false, true, sizeof(gsize)); /* in `stack`, by depth */
    double carried[SIDE_COUNT] = {0};

    for (struct calltree_walk walk = {0}; calltree_step(tree, &walk, true) && !ferror(stream);) {
        g_array_set_size(ends, walk.depth + 1);
        g_string_truncate(stack, g_array_index(ends, gsize, walk.depth - 1));
        folded_append_frame(stack, tree->names, walk.node);
        g_array_index(ends, gsize, walk.depth) = stack->len;
        if (tree->sides[0].self[walk.node] == 0 &&
            tree->sides[tree->side_count - 1].self[walk.node] == 0)
            continue;

        g_string_append_len(g_string_truncate(line, 0), stack->str, (gssize)stack->len);
        protect_trailing_number(line);
        for (unsigned side = 0; side < tree->side_count; side++) {
            double exact = tree->sides[side].self[walk.node] * scales[side];
            double count = whole && exact > 0 ? MAX(round(exact + carried[side]), 0) : exact;
            carried[side] += exact - count;
            g_string_append_c(line, ' ');
            text_append_count(line, count);
        }
        g_string_append_c(line, '\n');
        fwrite(line->str, 1, line->len, stream);
    }
}

void folded_write(FILE *stream, const struct profile *profile, const struct render_options *options)
{
    g_autoptr(Calltree) tree =
        calltree_new(profile, NULL, &(struct fold_options){.threads = options->threads});
    /* Weighting makes fractions, which speedscope does not read. */
    write_lines(stream, tree, (double[SIDE_COUNT]){1}, profile_summarize(profile).mixed_periods);
}

void folded_write_diff(FILE *stream, const struct comparison *comparison,
                       const struct render_options *options G_GNUC_UNUSED)
{
    double scales[] = {comparison->scale[BEFORE] / comparison->scale[AFTER], 1};
    write_lines(stream, comparison->tree, scales, false);
}
