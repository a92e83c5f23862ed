#include "unwind/symbols/download.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unwind/symbols/debug_file.h"
#include "unwind/symbols/debug_query.h"

#define MAX_RUNNING 4
#define MAX_REMEMBERED 4096
#define RETRY_US (600 * G_TIME_SPAN_SECOND)
/* After a server has failed to answer, naming waits for no download for this long. */
#define IMPATIENT_US (60 * G_TIME_SPAN_SECOND)
#define UNREACHABLE "!"

struct download {
    struct child child;
    int64_t started_us;
    char *path; /* once it has succeeded */
};

struct downloads {
    pthread_mutex_t lock;
    char **environment;
    uint32_t wait_ms;
    struct child_usage *usage;
    GHashTable *by_build_id;
    GPtrArray *running;
    int64_t impatient_until_us;
};

static void download_free(void *data)
{
    struct download *download = data;

    g_free(download->path);
    g_free(download);
}

struct downloads *downloads_new(const char *urls, uint32_t wait_ms, struct child_usage *usage)
{
    if (!urls || !urls[strspn(urls, " ")])
        return NULL;

    struct downloads *downloads = g_new0(struct downloads, 1);
    pthread_mutex_init(&downloads->lock, NULL);
    char **environment = g_environ_setenv(g_get_environ(), DEBUGINFOD_URLS_ENV_VAR, urls, true);
    environment = g_environ_setenv(environment, DEBUGINFOD_TIMEOUT_ENV_VAR, "10", false);
    downloads->environment = g_environ_setenv(environment, "DEBUGINFOD_RETRY_LIMIT", "0", false);
    downloads->wait_ms = wait_ms;
    downloads->usage = usage;
    downloads->by_build_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, download_free);
    downloads->running = g_ptr_array_new();
    return downloads;
}

void downloads_free(struct downloads *downloads)
{
    if (!downloads)
        return;
    for (guint i = 0; i < downloads->running->len; i++) {
        struct download *download = downloads->running->pdata[i];
        child_finish(&download->child, downloads->usage);
    }
    g_ptr_array_unref(downloads->running);
    g_hash_table_unref(downloads->by_build_id);
    g_strfreev(downloads->environment);
    pthread_mutex_destroy(&downloads->lock);
    g_free(downloads);
}

static bool collect(struct downloads *downloads, struct download *download, int wait_ms)
{
    struct pollfd output = {.fd = download->child.socket, .events = POLLIN};
    char answer[PATH_MAX] = "";

    if (TEMP_FAILURE_RETRY(poll(&output, 1, wait_ms)) <= 0)
        return false;
    if (read(output.fd, answer, sizeof answer - 1) > 0 && g_str_equal(answer, UNREACHABLE))
        downloads->impatient_until_us = g_get_monotonic_time() + IMPATIENT_US;
    else if (answer[0])
        download->path = g_strdup(answer);
    child_finish(&download->child, downloads->usage);
    g_ptr_array_remove(downloads->running, download);
    return true;
}

static bool is_running(const struct downloads *downloads, const struct download *download)
{
    return g_ptr_array_find(downloads->running, download, NULL);
}

/* Starts a download and waits for it, unless the servers have been slow. NULL if it cannot. */
static struct download *fetch(struct downloads *downloads, const char *build_id)
{
    struct child child;

    if (downloads->running->len == 0 && g_hash_table_size(downloads->by_build_id) >= MAX_REMEMBERED)
        g_hash_table_remove_all(downloads->by_build_id);
    if (downloads->running->len >= MAX_RUNNING ||
        child_start(&child, DEBUG_TASK_DOWNLOAD, build_id, NULL, downloads->environment) < 0)
        return NULL;

    struct download *download = g_new0(struct download, 1);
    *download = (struct download){.child = child, .started_us = g_get_monotonic_time()};
    g_hash_table_insert(downloads->by_build_id, g_strdup(build_id), download);
    g_ptr_array_add(downloads->running, download);
    if (download->started_us >= downloads->impatient_until_us &&
        !collect(downloads, download, (int)downloads->wait_ms))
        downloads->impatient_until_us = g_get_monotonic_time() + IMPATIENT_US;
    return download;
}

static int open_locked(struct downloads *downloads, const char *build_id)
{
    for (guint i = downloads->running->len; i-- > 0;)
        collect(downloads, downloads->running->pdata[i], 0);

    struct download *download = g_hash_table_lookup(downloads->by_build_id, build_id);
    if (!download || (!is_running(downloads, download) &&
                      g_get_monotonic_time() - download->started_us > RETRY_US))
        download = fetch(downloads, build_id);
    if (!download || is_running(downloads, download))
        return -EAGAIN;

    int fd = download->path ? open(download->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (debug_file_has_id(fd, build_id))
        return fd;
    if (fd >= 0)
        close(fd);
    return -ENOENT;
}

int downloads_open(struct downloads *downloads, const char *build_id)
{
    if (!downloads || !build_id)
        return -ENOENT;
    pthread_mutex_lock(&downloads->lock);
    int fd = open_locked(downloads, build_id);
    pthread_mutex_unlock(&downloads->lock);
    return fd;
}

/* A daemon that root has started runs as someone who cannot write to root's cache. */
static void choose_cache(void)
{
    g_autofree char *own = g_strdup_printf("/var/tmp/profd-debuginfod-%ju", (uintmax_t)geteuid());
    struct stat status;

    if (g_getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR) || access(g_get_user_cache_dir(), W_OK) == 0 ||
        access(g_get_home_dir(), W_OK) == 0)
        return;
    mkdir(own, S_IRWXU);
    if (lstat(own, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid())
        g_setenv(DEBUGINFOD_CACHE_PATH_ENV_VAR, own, true);
}

int download_main(const char *build_id)
{
    choose_cache();

    /* Linking it would add libcurl and thirty more libraries to every start of the program. */
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    typeof(debuginfod_begin) *begin = library ? dlsym(library, "debuginfod_begin") : NULL;
    typeof(debuginfod_find_debuginfo) *find =
        library ? dlsym(library, "debuginfod_find_debuginfo") : NULL;
    debuginfod_client *client = begin && find ? begin() : NULL;
    char *path = NULL;

    int fd = client ? find(client, (const unsigned char *)build_id, 0, &path) : -ENOSYS;
    if (fd != -ENOENT)
        fputs(fd >= 0 ? path : UNREACHABLE, stdout);
    free(path);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
