#include "tests/unit/unit.h"

#include <errno.h>
#include <glib.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "daemon/service/syscall_filter.h"

#define assert_filtered(call) assert_true((call) == -1 && errno == ENOSYS)

static void *echo(void *data)
{
    return data;
}

/* Filters only add up, so the wider one comes first. */
static void debuginfod_gets_sockets(G_GNUC_UNUSED void **state)
{
    assert_int_equal(syscall_filter_install(true), 0);
    assert_int_equal(close(socket(AF_INET, SOCK_STREAM, 0)), 0);
    assert_filtered(syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0));
}

static void otherwise_there_is_no_network(G_GNUC_UNUSED void **state)
{
    assert_int_equal(syscall_filter_install(false), 0);
    assert_filtered(socket(AF_INET, SOCK_STREAM, 0));
    assert_filtered(socket(AF_INET6, SOCK_DGRAM, 0));
    assert_filtered(socket(AF_UNIX, SOCK_STREAM, 0));
    assert_filtered(syscall(SYS_bpf, 0, NULL, 0));
    assert_filtered(unshare(0));
    assert_filtered(ioctl(-1, TIOCSTI, "x"));
    assert_int_equal(close(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)), 0);
}

static void threads_and_children_still_start(G_GNUC_UNUSED void **state)
{
    assert_ptr_equal(g_thread_join(g_thread_new("echo", echo, state)), state);
    int status = -1;
    assert_true(g_spawn_command_line_sync("/bin/true", NULL, NULL, &status, NULL));
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(debuginfod_gets_sockets),
        cmocka_unit_test(otherwise_there_is_no_network),
        cmocka_unit_test(threads_and_children_still_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
