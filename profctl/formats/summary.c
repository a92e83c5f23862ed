/* The text format: what a terminal shows of a profile or a comparison. */
#include "profctl/formats/formats.h"

#include <math.h>
#include <string.h>

#include "profctl/comparison.h"
#include "profctl/describe.h"

#define HOTTEST_ROWS 15
#define CHANGED_ROWS 20

#define BOLD "\033[1m"
#define RED "\033[31m"
#define BLUE "\033[34m"
#define PLAIN "\033[0m"

static const char *style(const struct render_options *options, const char *code)
{
    return options->color ? code : "";
}

static void print_waits(FILE *stream, const GArray *functions, double total)
{
    const char *separator = "";
    for (guint i = 0; i < functions->len; i++) {
        const struct function *function = &g_array_index(functions, struct function, i);
        if (function->kind != FRAME_STATE)
            continue;
        g_autofree char *time = describe_time(function->total[ONLY] * PROFILE_MICROSECOND_NS);
        fprintf(stream, "%s%s %s (%.1f%%)", separator, function->name, time,
                function->total[ONLY] / total * 100);
        separator = ", ";
    }
    fputs(*separator ? "\n" : "", stream);
}

static void print_hottest(FILE *stream, const GArray *functions, const struct profile_info *info,
                          double total, const struct render_options *options)
{
    bool as_time = info->kind != PROFILE_CPU;
    fprintf(stream, "\n%s%7s %7s %10s  %s%s\n", style(options, BOLD), "self", "total",
            as_time ? "self time" : profile_count_unit(info), "function", style(options, PLAIN));
    for (guint i = 0; i < MIN(functions->len, HOTTEST_ROWS); i++) {
        const struct function *function = &g_array_index(functions, struct function, i);
        double self = function->self[ONLY];
        if (self == 0)
            break;
        g_autofree char *amount = as_time ? describe_count(info, self) : describe_number(self);
        fprintf(stream, "%6.1f%% %6.1f%% %10s  %s%s\n", self / total * 100,
                function->total[ONLY] / total * 100, amount, function->name,
                folded_suffix(function->kind));
    }
}

void summary_write(FILE *stream, const struct profile *profile,
                   const struct render_options *options)
{
    struct profile_summary summary = profile_summarize(profile);
    g_autofree char *title = describe_title(profile, options->title);
    g_autofree char *sampling = describe_sampling(profile, &summary);
    g_autofree char *quality = describe_quality(profile, &summary);
    fprintf(stream, "%s%s%s\n%s\n%s%s", style(options, BOLD), title, style(options, PLAIN),
            sampling, quality, *quality ? "\n" : "");
    if (summary.total == 0)
        return;

    g_autoptr(Calltree) tree = calltree_new(profile, NULL, &(struct fold_options){0});
    g_autoptr(GArray) functions = functions_count(tree);
    functions_sort(functions, false);
    print_waits(stream, functions, summary.total);
    print_hottest(stream, functions, profile_get_info(profile), summary.total, options);
}

struct change {
    const struct function *function;
    const double *counts;
    double amount;
};

static int compare_changes(const void *a, const void *b)
{
    const struct change *first = a, *second = b;
    double order = fabs(second->amount) - fabs(first->amount);
    return order != 0 ? (order > 0) - (order < 0)
                      : strcmp(first->function->name, second->function->name);
}

/* By total, leaves out functions whose total is their self: the other table has said it all. */
static GArray *find_changes(const struct comparison *comparison, bool by_total)
{
    GArray *changes = g_array_new(false, false, sizeof(struct change));
    for (guint i = 0; i < comparison->functions->len; i++) {
        const struct function *function = &g_array_index(comparison->functions, struct function, i);
        const double *counts = by_total ? function->total : function->self;
        struct change change = {function, counts,
                                comparison_change(comparison, counts[BEFORE], counts[AFTER])};
        bool repeats = by_total && counts[BEFORE] == function->self[BEFORE] &&
                       counts[AFTER] == function->self[AFTER];
        if (change.amount != 0 && !repeats)
            g_array_append_val(changes, change);
    }
    g_array_sort(changes, compare_changes);
    return changes;
}

static void print_change(FILE *stream, const struct comparison *comparison,
                         const struct change *change, const struct render_options *options)
{
    double before = change->counts[BEFORE] * comparison->scale[BEFORE];
    double after = change->counts[AFTER] * comparison->scale[AFTER];
    g_autofree char *from = comparison_format(comparison, before);
    g_autofree char *to = comparison_format(comparison, after);
    g_autofree char *size = comparison_format(comparison, fabs(change->amount));
    g_autofree char *amount = g_strconcat(change->amount > 0 ? "+" : "-", size, NULL);
    g_autofree char *ratio = before == 0 || after == 0
                                 ? g_strdup(before == 0 ? "new" : "gone")
                                 : g_strdup_printf("%+.0f%%", (after / before - 1) * 100);
    fprintf(stream, "%10s %10s %s%10s %7s%s  %s%s\n", from, to,
            style(options, change->amount > 0 ? RED : BLUE), amount, ratio, style(options, PLAIN),
            change->function->name, folded_suffix(change->function->kind));
}

/* Returns the number of changes. */
static guint print_changes(FILE *stream, const struct comparison *comparison, bool by_total,
                           const struct render_options *options)
{
    g_autoptr(GArray) changes = find_changes(comparison, by_total);
    if (changes->len)
        fprintf(stream, "\n%s%10s %10s %10s %7s  function (%s, in %s)%s\n", style(options, BOLD),
                "before", "after", "change", "", by_total ? "with callees" : "self",
                comparison_unit_name(comparison), style(options, PLAIN));
    for (guint i = 0; i < MIN(changes->len, CHANGED_ROWS); i++)
        print_change(stream, comparison, &g_array_index(changes, struct change, i), options);
    if (changes->len > CHANGED_ROWS)
        fprintf(stream, "%42s(and %u more)\n", "", changes->len - CHANGED_ROWS);
    return changes->len;
}

void summary_write_diff(FILE *stream, const struct comparison *comparison,
                        const struct render_options *options)
{
    g_autofree char *before = comparison_describe_side(comparison, BEFORE);
    g_autofree char *after = comparison_describe_side(comparison, AFTER);
    g_autofree char *totals = comparison_describe(comparison);
    fprintf(stream, "%s\n%s\n%s\n", before, after, totals);
    guint changes = print_changes(stream, comparison, false, options);
    changes += print_changes(stream, comparison, true, options);
    fputs(changes ? "\nChanges within sampling noise are left out.\n"
                  : "\nNo function changed by more than sampling noise.\n",
          stream);
}
