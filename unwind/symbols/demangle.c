#include "unwind/symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>

#include "unwind/symbols/short_name.h"
#include "unwind/thread_timer.h"

/* Back references let a short symbol expand to gigabytes. */
#define MAX_DEMANGLED_SIZE (256 << 10)
/* The C++ demangler's stack grows with its input. */
#define MAX_MANGLED_SIZE 4096
#define TICK_MS 50
/* After this many symbols that were too long or too slow, the rest of a batch stays mangled. */
#define MAX_GIVEN_UP 16

typedef int demangle_fn(const char *mangled, int options, demangle_callbackref append,
                        void *context);

struct demangler {
    GString *name;
    unsigned given_up;
    bool tried_timer, has_timer;
    timer_t timer;
    sigjmp_buf give_up;
    volatile sig_atomic_t ticks; /* during this symbol */
};

static _Thread_local struct demangler *volatile running;

struct demangler *demangler_new(void)
{
    struct demangler *demangler = g_new0(struct demangler, 1);

    demangler->name = g_string_new(NULL);
    return demangler;
}

void demangler_free(struct demangler *demangler)
{
    if (demangler->has_timer)
        timer_delete(demangler->timer);
    g_string_free(demangler->name, true);
    g_free(demangler);
}

static void on_tick(int number)
{
    (void)number;
    if (running && ++running->ticks > 1)
        siglongjmp(running->give_up, 1);
}

static void start_timer(struct demangler *demangler)
{
    sigaction(SIGVTALRM,
              &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART | SA_NODEFER},
              NULL);
    demangler->tried_timer = true;
    demangler->has_timer = thread_timer_start(&demangler->timer, SIGVTALRM, TICK_MS);
}

static void append(const char *text, size_t size, void *context)
{
    struct demangler *demangler = context;

    if (demangler->name->len + size > MAX_DEMANGLED_SIZE)
        siglongjmp(demangler->give_up, 1);
    running = NULL; /* there must be no jump out of realloc() */
    g_string_append_len(demangler->name, text, (gssize)size);
    running = demangler;
}

static bool run(struct demangler *demangler, demangle_fn *function, const char *symbol, int options)
{
    g_string_truncate(demangler->name, 0);
    if (sigsetjmp(demangler->give_up, 0)) {
        running = NULL;
        demangler->given_up++;
        return false;
    }
    demangler->ticks = 0;
    running = demangler;
    bool done = function(symbol, options, append, demangler);
    running = NULL;
    return done;
}

static bool demangle(struct demangler *demangler, const char *symbol)
{
    if (!demangler->tried_timer)
        start_timer(demangler);
    /* Rust's older mangling is valid C++ too, so Rust goes first. */
    if (run(demangler, rust_demangle_callback, symbol, DMGL_NO_OPTS))
        shorten_rust_name(demangler->name);
    else if (run(demangler, cplus_demangle_v3_callback, symbol,
                 DMGL_RET_DROP | DMGL_NO_RECURSE_LIMIT))
        shorten_cxx_name(demangler->name);
    else
        return false;
    return demangler->name->len > 0;
}

bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

const char *demangler_name(struct demangler *demangler, const char *symbol)
{
    size_t length = symbol[0] == '@' ? strlen(symbol) : strcspn(symbol, "@");

    if (is_mangled(symbol) && length < MAX_MANGLED_SIZE && demangler->given_up < MAX_GIVEN_UP) {
        char mangled[MAX_MANGLED_SIZE];
        memcpy(mangled, symbol, length);
        mangled[length] = '\0';
        if (demangle(demangler, mangled))
            return demangler->name->str;
    }
    g_string_append_len(g_string_truncate(demangler->name, 0), symbol, (gssize)length);
    shorten_c_name(demangler->name);
    return demangler->name->str;
}
