/* A flame graph with no script, so that it reads the same wherever it is pasted. */
#include "profctl/formats/formats.h"

#include <math.h>
#include <string.h>

#include "profctl/comparison.h"
#include "profctl/describe.h"
#include "proto/text.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 16
#define LINE_HEIGHT 17
#define CHARACTER_WIDTH 6.65
#define MIN_FRAME_WIDTH 0.5
/* A row needs one frame this wide, or thin spikes would make the graph mostly blank. */
#define MIN_ROW_WIDTH 4
#define MAX_TITLE_CHARACTERS 115

struct legend_entry {
    const char *label;
    unsigned color;
};

static const struct legend_entry kind_legend[] = {
    [FRAME_USER] = {"user", 0xf7b267},
    [FRAME_KERNEL] = {"kernel", 0x8fbcec},
    [FRAME_INLINED] = {"inlined", 0x8fd9d0},
    [FRAME_JIT] = {"JIT", 0xa5d67f},
    [FRAME_STATE] = {"waiting", 0xc5b0ee},
    [FRAME_PROCESS] = {"process", 0xd0d4da},
    [FRAME_INCOMPLETE] = {"incomplete stack", 0xf28bb0},
};

enum {
    MORE,
    LESS,
    SAME
};

static const struct legend_entry change_legend[] = {
    [MORE] = {"more", 0xf07167},
    [LESS] = {"less or gone", 0x6aa6ee},
    [SAME] = {"within noise", 0xdfe2e6},
};

struct graph {
    FILE *stream;
    const struct calltree *tree;
    const struct comparison *comparison; /* or NULL */
    const double *widths;                /* by node, in any unit */
    const char *title;
    const char *lines[3]; /* under the title */
};

static double pixels(const struct graph *graph, uint32_t node)
{
    return graph->widths[0] > 0 ? graph->widths[node] / graph->widths[0] * (WIDTH - 2 * MARGIN) : 0;
}

static bool is_drawn(const struct graph *graph, uint32_t node)
{
    return pixels(graph, node) >= MIN_FRAME_WIDTH;
}

static unsigned blend(unsigned from, unsigned to, double share)
{
    unsigned color = 0;
    for (unsigned shift = 0; shift < 24; shift += 8) {
        double channel = (from >> shift & 255) * (1 - share) + (to >> shift & 255) * share;
        color |= (unsigned)channel << shift;
    }
    return color;
}

static unsigned frame_color(const struct graph *graph, uint32_t node)
{
    const struct comparison *comparison = graph->comparison;
    if (comparison) {
        double before = graph->tree->sides[BEFORE].total[node];
        double after = graph->tree->sides[AFTER].total[node];
        double change = comparison_change(comparison, before, after);
        double larger = MAX(before * comparison->scale[BEFORE], after * comparison->scale[AFTER]);
        return blend(change_legend[SAME].color, change_legend[change > 0 ? MORE : LESS].color,
                     change != 0 ? 0.25 + 0.75 * fabs(change) / larger : 0);
    }
    enum frame_kind kind = node ? calltree_frame(graph->tree, node)->kind : FRAME_PROCESS;
    /* A shade by name tells neighbours apart. */
    double shade = (g_str_hash(calltree_name(graph->tree, node)) * 2654435761U >> 24) / 255.0;
    if (kind == FRAME_USER)
        return blend(0xf79a62, 0xf8d276, shade);
    return blend(kind_legend[kind].color, 0xffffff, shade * 0.25);
}

static char *describe_node(const struct graph *graph, uint32_t node)
{
    const struct calltree_side *sides = graph->tree->sides;
    const struct comparison *comparison = graph->comparison;
    if (!comparison) {
        double total = sides[ONLY].total[node];
        g_autofree char *count = describe_count(profile_get_info(sides[ONLY].profile), total);
        return g_strdup_printf("%s, %.2f%%", count, total / sides[ONLY].total[0] * 100);
    }
    g_autofree char *before =
        comparison_format(comparison, sides[BEFORE].total[node] * comparison->scale[BEFORE]);
    g_autofree char *after =
        comparison_format(comparison, sides[AFTER].total[node] * comparison->scale[AFTER]);
    return g_strdup_printf("%s before, %s after, in %s", before, after,
                           comparison_unit_name(comparison));
}

/* Escapes `text`, cut to at most `columns`. */
static char *fit(const char *text, long columns)
{
    if (!text[text_prefix_length(text, columns)])
        return g_markup_escape_text(text, -1);
    g_autofree char *start =
        g_markup_escape_text(text, (gssize)text_prefix_length(text, columns - 1));
    return g_strconcat(start, "&#8230;", NULL);
}

static void write_frame(const struct graph *graph, uint32_t node, double x, unsigned y)
{
    const char *name = calltree_name(graph->tree, node);
    double width = pixels(graph, node);
    g_autofree char *escaped = g_markup_escape_text(name, -1);
    g_autofree char *amount = describe_node(graph, node);
    fprintf(graph->stream,
            "<g><title>%s (%s)</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" "
            "fill=\"#%06x\"/>",
            escaped, amount, x, y, width - (width > 2 ? 0.6 : 0), ROW_HEIGHT - 1,
            frame_color(graph, node));
    long columns = (long)((width - 5) / CHARACTER_WIDTH);
    if (columns >= 3) {
        g_autofree char *label = fit(name, columns);
        fprintf(graph->stream, "<text x=\"%.1f\" y=\"%u\">%s</text>", x + 3, y + 11, label);
    }
    fputs("</g>\n", graph->stream);
}

static void write_frames(const struct graph *graph, unsigned rows, unsigned bottom)
{
    g_autofree double *next_x = g_new0(double, rows + 2);
    next_x[0] = MARGIN;
    struct calltree_walk walk = {0};
    do {
        double x = next_x[walk.depth];
        next_x[walk.depth] += pixels(graph, walk.node);
        if (is_drawn(graph, walk.node)) {
            next_x[walk.depth + 1] = x;
            write_frame(graph, walk.node, x, bottom - (walk.depth + 1) * ROW_HEIGHT);
        }
    } while (
        calltree_step(graph->tree, &walk, is_drawn(graph, walk.node) && walk.depth + 1 < rows));
}

/* Lists the entries whose bits are set in `shown`. */
static void write_legend(FILE *stream, const struct legend_entry *legend, unsigned shown,
                         unsigned y)
{
    for (unsigned x = MARGIN; shown; shown >>= 1, legend++) {
        if (!(shown & 1))
            continue;
        fprintf(stream,
                "<circle cx=\"%u\" cy=\"%u\" r=\"5\" fill=\"#%06x\"/>"
                "<text x=\"%u\" y=\"%u\" fill=\"#57606a\">%s</text>\n",
                x + 5, y - 4, legend->color, x + 14, y, legend->label);
        x += 30 + (unsigned)((double)strlen(legend->label) * CHARACTER_WIDTH);
    }
}

/* Returns the height of what it wrote, or would write if `stream` were not NULL. */
static unsigned write_header(FILE *stream, const struct graph *graph)
{
    unsigned y = 26;
    g_autofree char *title = fit(graph->title, MAX_TITLE_CHARACTERS);
    if (stream)
        fprintf(stream, "<text x=\"%d\" y=\"%u\" font-size=\"16\" font-weight=\"bold\">%s</text>\n",
                MARGIN, y, title);
    for (size_t i = 0; i < G_N_ELEMENTS(graph->lines) && graph->lines[i] && *graph->lines[i]; i++) {
        g_autofree char *line =
            fit(graph->lines[i], (long)((WIDTH - 2 * MARGIN) / CHARACTER_WIDTH));
        y += LINE_HEIGHT;
        if (stream)
            fprintf(stream, "<text x=\"%d\" y=\"%u\" fill=\"#57606a\">%s</text>\n", MARGIN, y,
                    line);
    }
    return y + LINE_HEIGHT;
}

static void write_graph(const struct graph *graph)
{
    unsigned rows = 1, kinds = 0;
    for (struct calltree_walk walk = {0};
         calltree_step(graph->tree, &walk, is_drawn(graph, walk.node));) {
        if (is_drawn(graph, walk.node)) {
            if (pixels(graph, walk.node) >= MIN_ROW_WIDTH || walk.depth == 1)
                rows = MAX(rows, walk.depth + 1);
            kinds |= 1U << calltree_frame(graph->tree, walk.node)->kind;
        }
    }
    unsigned bottom = write_header(NULL, graph) + rows * ROW_HEIGHT, height = bottom + 28;
    fprintf(graph->stream,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\" font-family=\"DejaVu Sans Mono, Menlo, Consolas, monospace\" "
            "font-size=\"11\" fill=\"#1b1f24\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    write_header(graph->stream, graph);
    write_frames(graph, rows, bottom);
    if (graph->comparison)
        write_legend(graph->stream, change_legend, (1U << G_N_ELEMENTS(change_legend)) - 1,
                     bottom + 18);
    else
        write_legend(graph->stream, kind_legend, kinds, bottom + 18);
    fputs("</svg>\n", graph->stream);
}

void svg_write(FILE *stream, const struct profile *profile, const struct render_options *options)
{
    struct profile_summary summary = profile_summarize(profile);
    g_autofree char *title = describe_title(profile, options->title);
    g_autofree char *sampling = describe_sampling(profile, &summary);
    g_autofree char *quality = describe_quality(profile, &summary);
    g_autoptr(Calltree) tree =
        calltree_new(profile, NULL, &(struct fold_options){.threads = options->threads});
    write_graph(
        &(struct graph){stream, tree, NULL, tree->sides[ONLY].total, title, {sampling, quality}});
}

void svg_write_diff(FILE *stream, const struct comparison *comparison,
                    const struct render_options *options)
{
    /* A frame is as wide as both sides together, so that what vanished is there to see. */
    const struct calltree *tree = comparison->tree;
    g_autofree double *widths = g_new0(double, tree->size);
    for (uint32_t node = 0; node < tree->size; node++)
        for (enum side side = BEFORE; side < SIDE_COUNT; side++)
            widths[node] += tree->sides[side].total[node] * comparison->scale[side];

    g_autofree char *title = text_printable(options->title ? options->title : "Difference");
    g_autofree char *before = comparison_describe_side(comparison, BEFORE);
    g_autofree char *after = comparison_describe_side(comparison, AFTER);
    g_autofree char *totals = comparison_describe(comparison);
    write_graph(&(struct graph){stream, tree, comparison, widths, title, {before, after, totals}});
}
