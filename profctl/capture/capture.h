/* Has a daemon sample a process or a command, and gathers the profile. */
#pragma once

#include "profctl/capture/child.h"
#include "profctl/capture/link.h"
#include "proto/profile.h"

/* The options that say how to sample. Zeroed to begin with. */
typedef struct capture_options {
    char *duration, *frequency, *event;
    gboolean off_cpu, wall, as_root;
} CaptureOptions;

void capture_options_clear(struct capture_options *options);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(CaptureOptions, capture_options_clear)

/* cli_parse(), with these options before the command's own `entries`, which may be NULL. */
bool capture_parse(const struct command *command, const GOptionEntry *entries, int argc,
                   char **argv, struct cli_options *shared, struct capture_options *options,
                   GError **error);

/* Returns an attach request that lacks only its target. */
json_t *capture_request_new(const struct capture_options *options, GError **error);

/* Makes `text`, a PID as typed, the request's target. */
bool capture_request_set_pid(json_t *request, const char *text, GError **error);

/* Takes any bytes. */
void request_set_text(json_t *request, const char *field, const char *text);

struct capture {
    struct link *link;
    struct child *child; /* the target, if it is a command that waits for its release */
    bool live_line;
};

/*
 * Sends `request`, and returns all that was sampled until the daemon ends the stream, goes away, or
 * is told to stop by a signal to this process. Leaves those signals blocked, so that the caller can
 * write the result.
 */
struct profile *capture_run(const struct capture *capture, json_t *request, GError **error);

/* Waits for a command that outlasts its sampling, passing signals on. Returns child_wait(). */
int capture_wait_for_child(struct child *child);
