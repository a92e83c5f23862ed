/* What others write while the daemon reads: the first byte picks requests, a map or a jitdump. */
#include <sys/socket.h>

#include "daemon/server.h"
#include "proto/protocol.h"
#include "tests/fuzz/fuzz.h"
#include "unwind/symbols/jit_file.h"

#define PIECES 3
#define JIT_SAMPLES 32

size_t fuzz_yield;

/* It samples nothing, keeps no history, and lets nobody attach. */
static struct server *start_server(void)
{
    static struct config config = {.private_fd = -1,
                                   .attach = ATTACH_NO,
                                   .frequency = 1,
                                   .interval_ms = 10000,
                                   .memory_limit = INT64_MAX,
                                   .max_clients = 1,
                                   .max_request_rate = UINT_MAX,
                                   .max_client_buffer = 4096};
    static struct server_resources resources = {.listener = -1};
    resources.history_error = g_error_new(PROTOCOL_ERROR, PROTOCOL_ERROR_UNSUPPORTED, "no history");
    return server_new(&config, pipeline_new(&config), &resources, NULL);
}

static void check_replies(const GString *replies)
{
    for (const char *line = replies->str, *end; *line; line = end + 1) {
        end = strchr(line, '\n');
        g_assert(end);
        json_auto_t *reply = json_loadb(line, end - line, 0, NULL);
        g_assert(*protocol_type(reply));
        fuzz_yield++;
    }
}

static void send_requests(const uint8_t *bytes, size_t size)
{
    static struct server *server;
    if (!server)
        server = start_server();
    int ends[2];
    g_assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    server_add_client(server, ends[1]);
    g_assert(write(ends[0], bytes, size) >= 0);
    shutdown(ends[0], SHUT_WR);

    g_autoptr(GString) replies = g_string_new(NULL);
    while (server->sessions) {
        g_main_context_iteration(NULL, true);
        char text[4096];
        for (ssize_t count; (count = read(ends[0], text, sizeof text)) > 0;)
            g_string_append_len(replies, text, count);
    }
    close(ends[0]);
    check_replies(replies);
}

static void count_name(size_t index, const struct source_name *names, size_t depth,
                       void *context G_GNUC_UNUSED)
{
    g_assert(index < JIT_SAMPLES && depth == 1);
    fuzz_yield += names->function && strlen(names->function) > 0;
}

/* The file grows, and last of all is written anew. */
static void write_jit_file(enum jit_format format, const uint8_t *bytes, size_t size)
{
    struct jit_file *file = jit_file_new(fuzz_file(bytes, 0), format, 0);
    for (size_t piece = 1; piece <= PIECES + 1; piece++) {
        size_t start = piece > PIECES ? size / 2 : 0, end = size * MIN(piece, PIECES) / PIECES;
        g_assert(ftruncate(jit_file_fd(file), 0) == 0);
        g_assert(pwrite(jit_file_fd(file), bytes + start, end - start, 0) >= 0);
        jit_file_update(file);

        struct jit_sample samples[JIT_SAMPLES];
        for (uint64_t i = 0; i < JIT_SAMPLES; i++) {
            uint64_t time_ns = i % 2 ? UINT64_MAX / 2 : 100 * i;
            samples[i] = (struct jit_sample){0x1000 + 0x10 * i, {time_ns, time_ns + i}, i % 5 == 0};
        }
        jit_file_name(file, samples, JIT_SAMPLES, count_name, NULL);
    }
    jit_file_free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size > 0 && bytes[0] == 'R')
        send_requests(bytes + 1, size - 1);
    else if (size > 0)
        write_jit_file(bytes[0] == 'M' ? JIT_PERF_MAP : JIT_DUMP, bytes + 1, size - 1);
    return 0;
}
