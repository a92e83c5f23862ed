/* The child's entry: confines itself, and answers queries about one file until they stop. */
#include <errno.h>
#include <fcntl.h>
#include <lzma.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <unistd.h>

#include "unwind/symbols/debug_query.h"
#include "unwind/symbols/demangle.h"
#include "unwind/symbols/download.h"
#include "unwind/symbols/reader/dwarf_names.h"
#include "unwind/symbols/reader/lazy_section.h"
#include "unwind/symbols/symbol_table.h"

#define MAX_CPU_SECONDS 30
#define MAX_SECONDS 300
#define SECTION_SHARE 16 /* of the memory cap */
#define MAX_MINI_DEBUG_INFO_SIZE (128 << 20)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SHADOW_MEMORY true
#else
#define HAS_SHADOW_MEMORY false
#endif

static void limit(int resource, uint64_t value)
{
    setrlimit(resource, &(struct rlimit){.rlim_cur = value, .rlim_max = value});
}

/* What is left is memory and the descriptors that are open, even for a child of root. */
static void confine(uint64_t memory_bytes)
{
    static const int allowed[] = {
        SCMP_SYS(read),          SCMP_SYS(pread64),
        SCMP_SYS(write),         SCMP_SYS(fstat),
        SCMP_SYS(fstat64),       SCMP_SYS(newfstatat),
        SCMP_SYS(statx),         SCMP_SYS(fcntl),
        SCMP_SYS(fcntl64),       SCMP_SYS(mmap),
        SCMP_SYS(mmap2),         SCMP_SYS(munmap),
        SCMP_SYS(mremap),        SCMP_SYS(mprotect),
        SCMP_SYS(madvise),       SCMP_SYS(brk),
        SCMP_SYS(futex),         SCMP_SYS(memfd_create),
        SCMP_SYS(rt_sigaction),  SCMP_SYS(rt_sigreturn),
        SCMP_SYS(sigreturn),     SCMP_SYS(rt_sigprocmask),
        SCMP_SYS(sigaltstack),   SCMP_SYS(exit_group),
        SCMP_SYS(gettid),        SCMP_SYS(alarm),
        SCMP_SYS(setitimer),     SCMP_SYS(timer_create),
        SCMP_SYS(timer_settime), SCMP_SYS(timer_settime64),
        SCMP_SYS(timer_delete),
    };

    /* Unlike RLIMIT_AS, this leaves out mapped files and sections that are not inflated. */
    if (!HAS_SHADOW_MEMORY)
        limit(RLIMIT_DATA, memory_bytes);
    limit(RLIMIT_CPU, MAX_CPU_SECONDS);
    limit(RLIMIT_CORE, 0);

    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    for (size_t i = 0; i < G_N_ELEMENTS(allowed); i++)
        seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
    seccomp_load(filter);
    seccomp_release(filter);
}

static void write_string(const char *text)
{
    if (text)
        fwrite(text, 1, strnlen(text, ELF_STRING_MAX - 1), stdout);
    putchar('\0');
}

static void write_answer(size_t index, const struct source_name *names, size_t depth, void *context)
{
    (void)context;
    fwrite(&(struct debug_answer){index, depth}, sizeof(struct debug_answer), 1, stdout);
    for (size_t i = 0; i < depth; i++) {
        fwrite(&names[i].line, sizeof names[i].line, 1, stdout);
        write_string(names[i].function);
        write_string(names[i].file);
    }
}

static uint64_t read_peak_kib(int status_fd)
{
    char status[4096] = "";
    const char *field =
        pread(status_fd, status, sizeof status - 1, 0) > 0 ? strstr(status, "VmHWM:") : NULL;

    return field ? g_ascii_strtoull(field + strlen("VmHWM:"), NULL, 10) : 0;
}

/* MiniDebugInfo is an ELF file of the symbols that are not exported, compressed with xz. */
static int unpack_mini_debug_info(const struct elf_file *file)
{
    const GElf_Shdr *section = elf_file_section(file, ".gnu_debugdata");
    uint8_t input[16384], output[65536];
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret state = lzma_stream_decoder(&stream, UINT64_MAX, 0);
    int fd = memfd_create("mini", MFD_CLOEXEC);

    while (state == LZMA_OK && stream.total_out < MAX_MINI_DEBUG_INFO_SIZE) {
        if (stream.avail_in == 0) {
            stream.next_in = input;
            stream.avail_in = elf_file_read(file, section, stream.total_in, input, sizeof input);
        }
        stream.next_out = output;
        stream.avail_out = sizeof output;
        state = lzma_code(&stream, LZMA_RUN);
        if (write(fd, output, sizeof output - stream.avail_out) < 0)
            break;
    }
    lzma_end(&stream);
    return state == LZMA_STREAM_END ? fd : -1;
}

static void answer_from_symbols(const struct elf_file *file, const uint64_t *addresses,
                                size_t count)
{
    g_autofree struct symbol_match *matches = g_new0(struct symbol_match, count);
    g_autoptr(GStringChunk) strings = g_string_chunk_new(ELF_STRING_MAX);
    g_autoptr(Demangler) demangler = demangler_new();

    symbol_table_search(file, elf_file_section_of_type(file, SHT_SYMTAB), addresses, count, matches,
                        strings);
    for (size_t i = 0; i < count; i++) {
        if (matches[i].name) {
            const char *name = demangler_name(demangler, matches[i].name);
            write_answer(i, &(struct source_name){.function = name}, 1, NULL);
        }
    }
}

/* Returns NULL at the end of the input. The alarm's signal ends the process. */
static uint64_t *take_query(size_t *count)
{
    uint64_t length;

    if (fread(&length, sizeof length, 1, stdin) != 1)
        return NULL;
    alarm(MAX_SECONDS);
    *count = length;
    g_autofree uint64_t *addresses = g_new(uint64_t, *count);
    if (fread(addresses, sizeof *addresses, *count, stdin) != *count ||
        write(STDOUT_FILENO, "", 1) != 1)
        return NULL;
    return g_steal_pointer(&addresses);
}

static int answer_queries(const char *task, uint64_t memory_bytes)
{
    int status_fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    struct elf_file *symbols = NULL;
    struct units *units = NULL;
    size_t count;

    confine(memory_bytes);
    alarm(MAX_SECONDS);
    lazy_sections_limit(memory_bytes / SECTION_SHARE);
    if (g_str_equal(task, DEBUG_TASK_MINI))
        symbols = elf_file_open(unpack_mini_debug_info(elf_file_open(CHILD_FD_FILE)));
    else
        units = dwarf_names_open(CHILD_FD_FILE, CHILD_FD_SUPPLEMENT);

    for (uint64_t *addresses; (addresses = take_query(&count)); g_free(addresses)) {
        if (units)
            dwarf_names_find(units, addresses, count, write_answer, NULL);
        else
            answer_from_symbols(symbols, addresses, count);
        uint64_t peak_kib = read_peak_kib(status_fd);
        write_answer(peak_kib, NULL, 0, NULL);
        fflush(stdout);
        alarm(peak_kib * 1024 <= SMALL_READER_BYTES ? SMALL_READER_IDLE_SECONDS
                                                    : LARGE_READER_IDLE_SECONDS);
    }
    return EXIT_SUCCESS;
}

int debug_reader_main(int argc, char **argv)
{
    if (argc != 4) {
        fputs(DEBUG_READER_ARGUMENT " is for profd's own use\n", stderr);
        return EXIT_FAILURE;
    }
    prctl(PR_SET_NAME, "profd-names");
    if (g_str_equal(argv[2], DEBUG_TASK_DOWNLOAD))
        _exit(download_main(argv[3]));
    _exit(answer_queries(argv[2], g_ascii_strtoull(argv[3], NULL, 10)));
}
