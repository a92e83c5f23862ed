/*
 * A profile: windows of counted stacks over shared, interned tables. The socket, history, files
 * and every exporter use this one shape. A profile belongs to one thread at a time.
 *
 * Ids index the tables. In each table 0 means none: the empty string, no object, the tree's root.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum profile_kind {
    PROFILE_CPU,     /* counts samples */
    PROFILE_OFF_CPU, /* counts microseconds */
    PROFILE_WALL,    /* counts microseconds */
};

/* The period of every window that counts microseconds. */
#define PROFILE_MICROSECOND_NS 1000

/* "cpu", "off-cpu" or "wall". */
const char *profile_kind_name(enum profile_kind kind);
bool profile_kind_parse(const char *name, enum profile_kind *kind, GError **error);

/* Saved profiles hold these numbers. */
enum frame_kind {
    FRAME_USER,
    FRAME_KERNEL,
    FRAME_INLINED, /* follows the frame that it is inlined in, and has the same address */
    FRAME_JIT,
    FRAME_STATE, /* not code: the leaf that says what a thread waited for */
    /* Only in folded trees (profile_fold.h): */
    FRAME_PROCESS,
    FRAME_INCOMPLETE,
};

struct profile_object {
    uint32_t path, build_id;
};

struct profile_frame {
    uint64_t address; /* ELF virtual address in `object`; 0 without an object */
    uint32_t object;
    uint32_t name, file, line;
    enum frame_kind kind;
};

struct profile_node {
    uint32_t caller; /* always less than the node's own id */
    uint32_t frame;
};

enum profile_label {
    LABEL_COMM,
    LABEL_THREAD,
    LABEL_CGROUP,
    LABEL_UNIT,
    LABEL_CONTAINER,
    LABEL_NAMESPACE,
    LABEL_POD,
    LABEL_CONTAINER_NAME,
    LABEL_COUNT,
};

/* The label's key in JSON and pprof: "comm", "container_name". */
const char *profile_label_name(enum profile_label label);

struct profile_task {
    uint32_t pid;
    uint32_t labels[LABEL_COUNT];
};

struct profile_stack {
    uint32_t node; /* the leaf */
    uint32_t task;
    uint32_t incomplete; /* the reason, or 0 if the stack is whole */
};

struct profile_window {
    uint64_t seq;
    int64_t start_ms, end_ms;
    uint64_t period_ns; /* the time that one count stands for; 0 if unknown or not a time */
    uint64_t lost;
    uint64_t missed_system_ns; /* time in the kernel that a user-only profile did not see */
};

/* What one of the window's counts is worth in units of `period_ns`. */
static inline double profile_window_weight(const struct profile_window *window, uint64_t period_ns)
{
    return window->period_ns && period_ns ? (double)window->period_ns / (double)period_ns : 1;
}

/* Counts stop here, so that sums stay finite. It is above any 64-bit counter, and prints exactly.
 */
#define PROFILE_MAX_COUNT 1e20

struct profile_entry {
    uint32_t stack;
    double count;
};

/* What was sampled. */
struct profile_info {
    enum profile_kind kind;
    uint32_t host, target, event;
    bool user_only;
    bool counts_events; /* the event is no clock: counts are occurrences, and periods are 0 */
};

/* "samples", "events" or "microseconds". */
const char *profile_count_unit(const struct profile_info *info);

typedef struct profile Profile; /* for g_autoptr(Profile) */

struct profile *profile_new(void);
void profile_free(struct profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_free)

struct profile_info *profile_info(struct profile *profile);

/* Each of these returns the id of an equal entry, adding it if it is new. */

/* Takes any bytes, or NULL for none. What is stored is valid UTF-8. */
uint32_t profile_add_string(struct profile *profile, const char *text);
uint32_t profile_add_object(struct profile *profile, const struct profile_object *object);
uint32_t profile_add_frame(struct profile *profile, const struct profile_frame *frame);
uint32_t profile_add_node(struct profile *profile, uint32_t caller_node, uint32_t frame);
uint32_t profile_add_task(struct profile *profile, const struct profile_task *task);
uint32_t profile_add_stack(struct profile *profile, const struct profile_stack *stack);

/* Starts a window. Counts go to the last one started. */
void profile_add_window(struct profile *profile, const struct profile_window *window);
void profile_count(struct profile *profile, uint32_t stack, double count);

/* The last window started, to complete its fields. */
struct profile_window *profile_last_window(struct profile *profile);

/* Reading. Strings last as long as the profile; other pointers, until something is added. */

/* Ids run from 0 to one less than these. Windows are numbered from 0, and there may be none. */
struct profile_sizes {
    uint32_t strings, objects, frames, nodes, tasks, stacks, windows;
};

struct profile_sizes profile_sizes(const struct profile *profile);

const struct profile_info *profile_get_info(const struct profile *profile);
const char *profile_get_string(const struct profile *profile, uint32_t id);
const struct profile_object *profile_get_object(const struct profile *profile, uint32_t id);
const struct profile_frame *profile_get_frame(const struct profile *profile, uint32_t id);
const struct profile_node *profile_get_node(const struct profile *profile, uint32_t id);
const struct profile_task *profile_get_task(const struct profile *profile, uint32_t id);
const struct profile_stack *profile_get_stack(const struct profile *profile, uint32_t id);
const struct profile_window *profile_get_window(const struct profile *profile, uint32_t index);

/* A window's counts, each stack at most once. */
const struct profile_entry *profile_get_entries(const struct profile *profile, uint32_t window,
                                                size_t *count);

/*
 * Joins neighbouring windows until at most `limit` are left, weighting by period, so that a long
 * recording's memory stays bounded.
 */
void profile_limit_windows(struct profile *profile, uint32_t limit);
