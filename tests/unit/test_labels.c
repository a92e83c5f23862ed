#include "tests/unit/unit.h"

#include <glib/gstdio.h>

#include "daemon/service/labels.h"

#define ID "3f1c0a5be9d84c27a6b0f2e4d1c39a8877665544332211ffeeddccbbaa009988"
#define OTHER_ID "aaaaaaaaaaaaaaaabbbbbbbbbbbbbbbbccccccccccccccccdddddddddddddddd"
#define UID "0b6a1c9e-52f4-4d7e-9a31-8c2f5e7d1b40"
#define SYSTEMD_UID "0b6a1c9e_52f4_4d7e_9a31_8c2f5e7d1b40"
#define POD_SLICE                                                                                  \
    "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" SYSTEMD_UID ".slice"

/* `expected` is "UNIT|CONTAINER|NAMESPACE|POD|CONTAINER_NAME". */
static void check_labels(const char *cgroup, const char *expected)
{
    g_autoptr(Profile) profile = profile_new();
    struct profile_task task = {0};
    labels_fill(cgroup, profile, &task);
    g_autoptr(GString) got = g_string_new(NULL);
    for (enum profile_label label = LABEL_UNIT; label < LABEL_COUNT; label++)
        g_string_append_printf(got, "|%s", profile_get_string(profile, task.labels[label]));
    assert_string_equal(got->str + 1, expected);
}

static void finds_units_and_containers(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"/", "||||"},
        {"/init.scope", "init.scope||||"},
        {"/system.slice/nginx.service", "nginx.service||||"},
        {"/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service||||"},
        {"/system.slice/_cpu.service/worker", "cpu.service||||"},
        {"/user.slice/user-7.slice/user@7.service/app.slice/nginx.service", "user@7.service||||"},
        {"/mine/nginx.service", "||||"},
        {"/docker/" ID, "|" ID "|||"},
        {"/docker/" ID "/docker/" OTHER_ID, "|" ID "|||"},
        {"/system.slice/docker-" ID ".scope", "docker-" ID ".scope|" ID "|||"},
        {"/default/" ID, "|" ID "|||"},
        {"/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope|" ID "|||"},
        {"/libpod_parent/libpod-" ID, "|" ID "|||"},
        {"/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope||||"},
        {"/user.slice/user@7.service/user.slice/libpod-" ID ".scope", "user@7.service|" ID "|||"},
        {"/docker/0" ID, "||||"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        check_labels(cases[i][0], cases[i][1]);
}

static void picks_the_telling_hierarchy(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {
        {"0::/system.slice/a:b.service\n", "/system.slice/a:b.service"},
        {"0::/gone.scope (deleted)\n", "/gone.scope"},
        {"2:cpu:/docker/x\n1:name=systemd:/docker/x\n0::/system.slice/containerd.service\n",
         "/docker/x"},
        {"2:cpu:/other\n1:name=systemd:/\n0::/mine\n", "/mine"},
        {"1:name=systemd:/\n0::/\n", "/"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *path = labels_cgroup_path(cases[i][0]);
        assert_string_equal(path, cases[i][1]);
    }
    assert_null(labels_cgroup_path("nonsense"));
}

static void keeps_a_pods_names_after_it_has_gone(G_GNUC_UNUSED void **state)
{
    static const char link[] = "log/containers/web-5d9c-x7k2p_shop_side-car-" ID ".log";
    labels_set_kubelet_log_dir("log");
    check_labels("/kubepods/burstable/pod" UID "/" ID, "|" ID "|||");

    assert_int_equal(g_mkdir_with_parents("log/pods/shop_web-5d9c-x7k2p_" UID, 0700), 0);
    assert_int_equal(g_mkdir_with_parents(link, 0700), 0);
    g_free(labels_cgroup_path("0::/kubepods/burstable/pod" UID "/" ID "\n"));
    assert_int_equal(g_rmdir(link), 0);

    check_labels("/kubepods/burstable/pod" UID "/" ID, "|" ID "|shop|web-5d9c-x7k2p|side-car");
    check_labels(POD_SLICE "/crio-" ID ".scope",
                 "crio-" ID ".scope|" ID "|shop|web-5d9c-x7k2p|side-car");
    check_labels("/system.slice/containerd.service/kubepods-pod" SYSTEMD_UID
                 ".slice:cri-containerd:" ID,
                 "containerd.service|" ID "|shop|web-5d9c-x7k2p|side-car");
    check_labels(POD_SLICE "/cri-containerd-" OTHER_ID ".scope",
                 "cri-containerd-" OTHER_ID ".scope|" OTHER_ID "|shop|web-5d9c-x7k2p|");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_units_and_containers),
        cmocka_unit_test(picks_the_telling_hierarchy),
        cmocka_unit_test(keeps_a_pods_names_after_it_has_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
