/*
 * Slow work taken off the main loop: a thread runs errands one at a time, in order, and each is
 * then finished on the main loop. GThreadPool would do, but ThreadSanitizer cannot see its locks.
 */
#pragma once

struct errand_runner;

typedef void errand_fn(void *data);

/* The thread starts with the first errand. */
struct errand_runner *errand_runner_new(const char *name);
/* Runs and finishes every errand first. */
void errand_runner_free(struct errand_runner *runner);

void errand_start(struct errand_runner *runner, errand_fn *run, errand_fn *finish, void *data);

/* Returns when all errands have run, or after `timeout_ms`. */
void errand_runner_wait(struct errand_runner *runner, int timeout_ms);
