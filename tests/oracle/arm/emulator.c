#include "tests/oracle/arm/emulator.h"

#include <err.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unwind/architecture.h"

#define ARM_GUEST_BASE 0x100000000
#define CPSR_THUMB 0x20

/* Memory is read from QEMU's own, where the program's addresses are offset by this. */
static uint64_t guest_base(const struct emulator *emulator)
{
    return emulator->arch == ARCH_ARM ? ARM_GUEST_BASE : 0;
}

G_GNUC_PRINTF(2, 3) static char *request(struct emulator *emulator, const char *format, ...)
{
    char body[64], *reply = NULL;
    size_t capacity = 0;
    unsigned sum = 0;
    va_list arguments;

    va_start(arguments, format);
    g_vsnprintf(body, sizeof body, format, arguments);
    va_end(arguments);
    for (const char *next = body; *next; next++)
        sum += (unsigned char)*next;
    dprintf(fileno(emulator->replies), "$%s#%02x", body, sum % 256);

    if (getdelim(&reply, &capacity, '$', emulator->replies) < 0 ||
        getdelim(&reply, &capacity, '#', emulator->replies) < 0)
        errx(1, "QEMU did not answer %s", body);
    send(fileno(emulator->replies), "+", 1, MSG_NOSIGNAL);
    return reply;
}

static uint64_t parse_little_endian(const char *hex, size_t bytes)
{
    uint64_t value = 0;

    while (bytes--)
        value = value << 8 | g_ascii_xdigit_value(hex[2 * bytes]) << 4 |
                g_ascii_xdigit_value(hex[2 * bytes + 1]);
    return value;
}

static void note_stop(struct emulator *emulator, char *reply)
{
    const struct architecture *arch = architecture_by_id(emulator->arch);
    size_t width = arch->word_size;
    int number = (int)parse_little_endian(reply + 1, 1);
    bool has_ended = reply[0] == 'W' || reply[0] == 'X';

    free(reply);
    emulator->signal = has_ended ? 0 : number;
    emulator->status = has_ended ? number : 0;
    if (has_ended)
        return;

    /* The general registers come first, then pc. The status register is last. */
    g_autofree char *hex = request(emulator, "g");
    for (size_t i = 0; i < arch->register_count; i++)
        emulator->registers.value[i] = parse_little_endian(hex + 2 * width * i, width);
    emulator->registers.pc = parse_little_endian(hex + 2 * width * arch->register_count, width);
    emulator->registers.known = (UINT64_C(1) << arch->register_count) - 1;
    emulator->thumb = arch->mode_mask && parse_little_endian(strchr(hex, '#') - 8, 4) & CPSR_THUMB;
}

static pid_t spawn(enum arch_id arch, char *socket_path, char **command)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    if (arch == ARCH_ARM)
        g_strv_builder_add_many(words, "qemu-arm", "-B", G_STRINGIFY(ARM_GUEST_BASE), NULL);
    else
        g_strv_builder_add_many(words, "qemu-aarch64", "-cpu", "max,pauth-impdef=on", NULL);
    g_strv_builder_add_many(words, "-g", socket_path, NULL);
    g_strv_builder_addv(words, (const char **)command);

    g_auto(GStrv) arguments = g_strv_builder_end(words);
    cpu_set_t here;

    /* The two take turns, which is several times cheaper within one CPU. */
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);

    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execvpe(arguments[0], arguments, (char *[]){NULL});
        err(1, "%s", arguments[0]);
    }
    return pid;
}

void emulator_start(struct emulator *emulator, enum arch_id arch, char **command)
{
    g_autofree char *directory = g_dir_make_tmp("profd-oracle-XXXXXX", NULL);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    g_snprintf(address.sun_path, sizeof address.sun_path, "%s/stub", directory);
    *emulator = (struct emulator){.arch = arch, .pid = spawn(arch, address.sun_path, command)};
    while (connect(fd, (struct sockaddr *)&address, sizeof address)) {
        if (waitpid(emulator->pid, NULL, WNOHANG))
            errx(1, "QEMU did not start");
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
    unlink(address.sun_path);
    rmdir(directory);
    emulator->replies = fdopen(fd, "r");
    note_stop(emulator, request(emulator, "?"));
}

void emulator_end(struct emulator *emulator)
{
    kill(emulator->pid, SIGKILL);
    waitpid(emulator->pid, NULL, 0);
    fclose(emulator->replies);
}

void emulator_step(struct emulator *emulator)
{
    note_stop(emulator, request(emulator, "s"));
}

void emulator_run_to(struct emulator *emulator, uint64_t address, int signal)
{
    free(request(emulator, "Z0,%" PRIx64 ",4", address));
    note_stop(emulator, signal ? request(emulator, "C%02x", signal) : request(emulator, "c"));
    if (emulator->signal)
        free(request(emulator, "z0,%" PRIx64 ",4", address));
}

size_t emulator_read(const struct emulator *emulator, uint64_t address, void *buffer, size_t size)
{
    struct iovec to = {buffer, size};
    struct iovec from = {(void *)(uintptr_t)(address + guest_base(emulator)), size};
    ssize_t count = process_vm_readv(emulator->pid, &to, 1, &from, 1, 0);

    return MAX(count, 0);
}

uint64_t emulator_read_word(const struct emulator *emulator, uint64_t address)
{
    uint64_t word = 0;

    emulator_read(emulator, address, &word, architecture_by_id(emulator->arch)->word_size);
    return word;
}

void emulator_read_space(const struct emulator *emulator, struct space *space)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", emulator->pid), *text = NULL;

    space_clear(space);
    if (!g_file_get_contents(path, &text, NULL, NULL))
        errx(1, "cannot read %s", path);

    /* To the host, the program's code is only readable. */
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        char *file = strchr(*line, '/'), *rest;
        uint64_t start = strtoull(*line, &rest, 16), end = file ? strtoull(rest + 1, &rest, 16) : 0;

        if (file && g_str_has_prefix(rest, " r--p") && start >= guest_base(emulator))
            space_add(space, start - guest_base(emulator), end - guest_base(emulator),
                      strtoull(rest + strlen(" r--p"), NULL, 16), space_open(space, file));
    }
}
