#include "unwind/symbols/dso_files.h"

#include <errno.h>
#include <unistd.h>

#include "unwind/dso_file.h"
#include "unwind/symbols/debug_file.h"

/* A debug package may be installed at any time. */
#define LOOK_AGAIN_US (2 * G_TIME_SPAN_SECOND)

void dso_files_close(struct dso_files *files)
{
    if (files->debug_fd >= 0)
        close(files->debug_fd);
    if (files->supplement_fd >= 0)
        close(files->supplement_fd);
}

struct elf_file *dso_files_open_binary(struct dso *dso)
{
    return dso_check_file(dso) == DSO_FILE_REWRITTEN ? NULL : elf_file_open(dso_fd(dso));
}

struct elf_file *dso_files_open_debug(const struct dso_files *files, struct dso *dso)
{
    g_autoptr(ElfFile) file = elf_file_open(files->debug_fd);

    if (file && file->build_id && g_strcmp0(file->build_id, dso_build_id(dso)) != 0)
        return NULL;
    return g_steal_pointer(&file);
}

static bool find_supplement(struct dso_files *files, struct dso *dso, const struct elf_file *file,
                            struct downloads *downloads)
{
    g_autofree char *build_id = debug_file_supplement_id(file);

    if (build_id) {
        files->supplement_fd = debug_file_open_supplement(dso, file);
        if (files->supplement_fd < 0)
            files->supplement_fd = downloads_open(downloads, build_id);
    }
    files->complete = !build_id || files->supplement_fd >= 0;
    return files->supplement_fd >= 0;
}

static bool find_missing(struct dso_files *files, struct dso *dso, struct downloads *downloads)
{
    g_autoptr(ElfFile) binary = dso_files_open_binary(dso);
    bool had_debug_file = files->debug_fd >= 0;

    if (debug_file_has_dwarf(binary))
        return find_supplement(files, dso, binary, downloads);
    if (files->debug_fd < 0)
        files->debug_fd = debug_file_open(dso);
    if (files->debug_fd < 0)
        files->debug_fd = downloads_open(downloads, dso_build_id(dso));
    if (files->debug_fd < 0)
        return false;

    g_autoptr(ElfFile) debug = dso_files_open_debug(files, dso);
    return find_supplement(files, dso, debug, downloads) || !had_debug_file;
}

bool dso_files_refresh(struct dso_files *files, struct dso *dso, struct downloads *downloads)
{
    bool downloading = files->debug_fd == -EAGAIN || files->supplement_fd == -EAGAIN;

    if (files->complete || (!downloading && g_get_monotonic_time() < files->look_again_us))
        return false;
    bool found = find_missing(files, dso, downloads);
    files->look_again_us = g_get_monotonic_time() + LOOK_AGAIN_US;
    return found;
}
