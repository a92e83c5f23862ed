#include "collectors/bpf/kernel_names.h"

#include <bpf/bpf.h>
#include <glib.h>

#include "collectors/bpf/programs/namer.skel.h"

struct kernel_names {
    struct namer_bpf *namer;
};

int kernel_names_new(struct kernel_names **names)
{
    libbpf_set_print(NULL);
    struct namer_bpf *namer = namer_bpf__open_and_load();

    if (!namer)
        return -errno;
    *names = g_new(struct kernel_names, 1);
    (*names)->namer = namer;
    return 0;
}

void kernel_names_free(struct kernel_names *names)
{
    if (names)
        namer_bpf__destroy(names->namer);
    g_free(names);
}

int kernel_names_look_up(struct kernel_names *names, const uint64_t *addresses, size_t count,
                         struct kernel_name *found)
{
    const char *text = names->namer->bss->name;

    for (size_t i = 0; i < count; i++) {
        uint64_t address = addresses[i];
        LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &address, .ctx_size_in = sizeof(address));
        int error = bpf_prog_test_run_opts(bpf_program__fd(names->namer->progs.profd_name), &run);

        if (error)
            return error;
        /* The kernel prints "name [module]", or the address where it knows no name. */
        found[i] = (struct kernel_name){0};
        if (run.retval == 0 && !g_str_has_prefix(text, "0x"))
            memcpy(found[i].text, text, MIN(strcspn(text, " "), sizeof(found[i].text) - 1));
    }
    return 0;
}
