/*
 * What a process's cgroup says about it: its systemd unit, its container and its pod.
 * Any thread may call these.
 */
#pragma once

#include "proto/profile.h"

/*
 * The path that stands for a process, from the text of its /proc/PID/cgroup; NULL if there is none.
 * Call it while the process lives, since it also notes the pod's names. Free it with g_free().
 */
char *labels_cgroup_path(const char *proc_cgroup);

/* Sets the labels of `task` that follow from `cgroup`, which may be NULL. */
void labels_fill(const char *cgroup, struct profile *profile, struct profile_task *task);

/* Where the kubelet keeps its "containers" and "pods" folders; /var/log until this is called. */
void labels_set_kubelet_log_dir(const char *directory);
