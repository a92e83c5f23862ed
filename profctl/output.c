#include "profctl/output.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SYMLINKS 40

struct output {
    char *path;   /* as given; NULL for standard output */
    char *target; /* the regular file to replace; NULL to write in place */
    char *temporary;
    const struct format *format;
    struct render_options render;
    const struct output_user *user;
};

/* Root's supplementary groups, while it acts as the user. */
struct identity {
    gid_t *groups;
    int group_count;
};

static struct identity become_user(const struct output_user *user)
{
    struct identity own = {0};
    if (!user)
        return own;
    own.group_count = getgroups(0, NULL);
    own.groups = g_new(gid_t, own.group_count + 1);
    own.group_count = getgroups(own.group_count, own.groups);
    setgroups(user->group_count, user->groups);
    setfsgid(user->gid);
    setfsuid(user->uid);
    return own;
}

static void resume_identity(struct identity *own)
{
    if (!own->groups)
        return;
    setfsuid(geteuid());
    setfsgid(getegid());
    setgroups(own->group_count, own->groups);
    g_free(own->groups);
}

static bool report(const struct output *output, int result, GError **error)
{
    /* A reader that has seen enough is no failure. */
    if (result >= 0 || result == -EPIPE)
        return true;
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(-result), "cannot write %s: %s",
                output->path ? output->path : "standard output", g_strerror(-result));
    return false;
}

/* The kernel's rule against links planted in /tmp, which reading a link would get around. */
static bool may_follow(const char *link, const char *directory)
{
    struct stat link_status, directory_status;
    if (lstat(link, &link_status) < 0 || !S_ISLNK(link_status.st_mode) ||
        stat(directory, &directory_status) < 0)
        return false;
    uid_t own = (uid_t)setfsuid((uid_t)-1);
    return !(directory_status.st_mode & S_ISVTX) || link_status.st_uid == own ||
           link_status.st_uid == directory_status.st_uid;
}

/* Where a chain of links ends, which may not exist yet. NULL if it leads to an open descriptor. */
static char *follow_links(const char *path)
{
    g_autofree char *current = g_strdup(path);
    for (int i = 0; i < MAX_SYMLINKS; i++) {
        if (g_str_has_prefix(current, "/proc/") || g_str_has_prefix(current, "/dev/fd/"))
            return NULL;
        g_autofree char *directory = g_path_get_dirname(current);
        g_autofree char *link =
            may_follow(current, directory) ? g_file_read_link(current, NULL) : NULL;
        if (!link)
            break;
        g_free(current);
        current =
            g_path_is_absolute(link) ? g_strdup(link) : g_build_filename(directory, link, NULL);
    }
    return g_steal_pointer(&current);
}

static void remove_temporary(struct output *output)
{
    if (output->temporary)
        unlink(output->temporary);
    g_clear_pointer(&output->temporary, g_free);
}

/* Returns a descriptor or a negative errno. */
static int create_temporary(struct output *output)
{
    struct stat old;
    bool replaces = lstat(output->target, &old) == 0 && S_ISREG(old.st_mode);
    g_autofree char *directory = g_path_get_dirname(output->target);
    g_autofree char *name = g_build_filename(directory, ".profctl-XXXXXX", NULL);
    int fd = g_mkstemp_full(name, O_WRONLY | O_CLOEXEC, replaces ? 0600 : 0666);
    if (fd < 0)
        return -errno;
    output->temporary = g_steal_pointer(&name);
    /* The old file's group keeps its access only if it can remain the group. */
    if (replaces) {
        bool same_owners = fchown(fd, old.st_uid, old.st_gid) == 0;
        fchmod(fd, old.st_mode & (same_owners ? 0777 : 0707));
    }
    return fd;
}

static int check_path(struct output *output)
{
    struct stat status;
    bool exists = stat(output->path, &status) == 0;
    if (!exists && (errno != ENOENT || !*output->path))
        return -errno;
    if (exists && S_ISDIR(status.st_mode))
        return -EISDIR;
    if (exists && S_ISSOCK(status.st_mode))
        return -ENXIO;
    if (exists && faccessat(AT_FDCWD, output->path, W_OK, AT_EACCESS) < 0)
        return -errno;
    if (!exists || S_ISREG(status.st_mode))
        output->target = follow_links(output->path);
    if (!output->target)
        return exists ? 0 : -ENOENT;

    int fd = create_temporary(output);
    if (fd < 0)
        return fd;
    close(fd);
    remove_temporary(output);
    return 0;
}

static const struct format *choose_format(const char *path, const char *name, GError **error)
{
    bool to_terminal = !path && isatty(STDOUT_FILENO);
    if (!name && path)
        return format_for_path(path, error);
    const struct format *format = format_by_name(name          ? name
                                                 : to_terminal ? "text"
                                                               : "folded",
                                                 error);
    if (format && format->binary && to_terminal) {
        g_set_error(error, CLI_ERROR, EXIT_USAGE, "%s is binary; name a file with -o",
                    format->name);
        return NULL;
    }
    return format;
}

struct output *output_open(const char *path, const struct cli_options *options,
                           const struct output_user *user, GError **error)
{
    bool dash = g_strcmp0(path, "-") == 0 || g_strcmp0(path, "/dev/stdout") == 0;
    const char *format = options->format || !dash ? options->format : "folded";
    g_autoptr(Output) output = g_new(struct output, 1);
    *output = (struct output){
        .path = dash ? NULL : g_strdup(path),
        .render = {.title = options->title, .threads = options->threads},
        .user = user,
    };
    output->format = choose_format(output->path, format, error);
    if (!output->format)
        return NULL;

    struct identity own = become_user(user);
    int result = output->path ? check_path(output) : 0;
    resume_identity(&own);
    return report(output, result, error) ? g_steal_pointer(&output) : NULL;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    g_free(output->path);
    g_free(output->target);
    g_free(output);
}

const struct format *output_format(const struct output *output)
{
    return output->format;
}

static int open_destination(struct output *output)
{
    if (output->target)
        return create_temporary(output);
    int fd = output->path ? open(output->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY)
                          : fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static int write_destination(struct output *output, const struct profile *profile,
                             const struct comparison *comparison)
{
    int fd = open_destination(output);
    if (fd < 0)
        return fd;
    FILE *stream = fdopen(fd, "w");
    if (!stream) {
        close(fd);
        return -EBADF;
    }
    char buffer[65536];
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    output->render.color = cli_use_color(stream);

    if (comparison)
        output->format->write_diff(stream, comparison, &output->render);
    else
        output->format->write(stream, profile, &output->render);

    int result = ferror(stream) ? -(errno ? errno : EIO) : 0;
    if (fclose(stream) != 0)
        result = -errno;
    if (result < 0 || !output->target)
        return result;
    if (rename(output->temporary, output->target) < 0)
        return -errno;
    g_clear_pointer(&output->temporary, g_free);
    return 0;
}

static bool write_as_user(struct output *output, const struct profile *profile,
                          const struct comparison *comparison, GError **error)
{
    struct identity own = become_user(output->user);
    int result = write_destination(output, profile, comparison);
    remove_temporary(output);
    resume_identity(&own);
    return report(output, result, error);
}

bool output_write(struct output *output, const struct profile *profile, GError **error)
{
    return write_as_user(output, profile, NULL, error);
}

bool output_write_diff(struct output *output, const struct comparison *comparison, GError **error)
{
    return write_as_user(output, NULL, comparison, error);
}

static bool is_taken(const char *stem, const char *extension)
{
    g_autofree char *path = g_strconcat(stem, extension, NULL);
    struct stat status;
    return lstat(path, &status) == 0;
}

char *output_new_stem(const char *name)
{
    g_autofree char *word = g_strndup(name, 40);
    g_strcanon(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-", '_');
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%Y%m%d-%H%M%S");
    char *stem = g_strdup_printf("profile-%s-%s", word, time);
    for (unsigned number = 2; is_taken(stem, ".html") || is_taken(stem, ".json"); number++) {
        g_free(stem);
        stem = g_strdup_printf("profile-%s-%s-%u", word, time, number);
    }
    return stem;
}
