/*
 * A thread's true call stack, kept from the calls and jumps that a stepper sees. It knows nothing
 * of unwind tables or of any architecture. Addresses carry no mode bit or authentication code.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct shadow_frame {
    uint64_t pc, sp; /* with which the frame resumes */
    bool called;     /* `pc` follows a call, rather than being interrupted or planted */
};

struct shadow {
    GArray *frames;      /* struct shadow_frame, root first; the running function has none */
    GPtrArray *sleeping; /* the `frames` of coroutines that have been switched away from */
    uint64_t leaps;      /* counts longjmps, exceptions, signals and switches */
};

struct shadow *shadow_new(void);
void shadow_free(struct shadow *shadow);

/* After a call; or twice on entering a signal handler: the interrupted code, then the trampoline.
 */
void shadow_push(struct shadow *shadow, struct shadow_frame frame);

/*
 * After a return, an indirect jump or a sigreturn. Should this start a coroutine, `planted` is
 * where its function will return to.
 */
void shadow_jump(struct shadow *shadow, uint64_t pc, uint64_t sp, struct shadow_frame planted);
