/*
 * name_addresses FILE [ROOT [CHILD_MEMORY]]: names the hexadecimal addresses on standard input as
 * the daemon would, one line each: ADDRESS, then FUNCTION, FILE and LINE from the outermost on, all
 * between tabs.
 */
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

#include "unwind/symbols/names.h"

static int open_path(void *context, const char *path)
{
    g_autofree char *rooted = g_strconcat(context, path, NULL);
    int fd = open(rooted, O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

static void print_names(size_t index, const struct source_name *names, size_t depth, void *context)
{
    printf("%" PRIx64, g_array_index((GArray *)context, uint64_t, index));
    for (size_t i = 0; i < depth; i++)
        printf("\t%s\t%s\t%" PRIu32, names[i].function, names[i].file ? names[i].file : "",
               names[i].line);
    putchar('\n');
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    if (g_str_equal(argv[1], DEBUG_READER_ARGUMENT))
        return debug_reader_main(argc, argv);

    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    for (char line[64]; fgets(line, sizeof line, stdin);)
        g_array_append_vals(addresses, &(uint64_t){g_ascii_strtoull(line, NULL, 16)}, 1);

    struct dso_origin origin = {open_path, g_free, g_strdup(argc > 2 ? argv[2] : "")};
    struct dso_cache *cache = dso_cache_new(64 << 20);
    struct dso *dso =
        dso_cache_add_file(cache, open(argv[1], O_RDONLY | O_CLOEXEC), argv[1], origin);
    struct dso_namer *namer = dso_namer_new(&(struct dso_namer_options){
        .child_memory_bytes = argc > 3 ? g_ascii_strtoull(argv[3], NULL, 10) : 0});

    dso_namer_name(namer, dso, (void *)addresses->data, addresses->len, print_names, addresses);

    dso_namer_free(namer);
    dso_unref(dso);
    dso_cache_free(cache);
    return EXIT_SUCCESS;
}
