/*
 * Polls JIT sources, to open their files while they exist and to date what is added to them.
 * It has no thread until there is a source, and sleeps while none is worth polling.
 */
#pragma once

#include "daemon/jit_source.h"

struct jit_watch;

struct jit_watch *jit_watch_new(void);
void jit_watch_free(struct jit_watch *watch);

/* Holds a reference for as long as anyone else does and polling has a point. */
void jit_watch_add(struct jit_watch *watch, struct jit_source *source);
