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

enum frame_kind {
    FRAME_USER,
    FRAME_KERNEL,
    FRAME_INLINED, /* follows the frame that it is inlined in, and has the same address */
    FRAME_JIT,
    FRAME_STATE, /* not code: the leaf that says what a thread waited for */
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

/* What was sampled. */
struct profile_info {
    enum profile_kind kind;
    uint32_t host, target, event;
    bool user_only;
};

struct profile;

struct profile *profile_new(void);
void profile_free(struct profile *profile);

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
