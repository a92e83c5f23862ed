/* The system calls that profd's unprivileged process and its children may make. */
#pragma once

#include <stdbool.h>

/*
 * From here on any other call fails with ENOSYS, in every thread. Without `network` the only new
 * sockets are pairs and the datagram sockets that talk to systemd, so listen first.
 * Returns 0 or a negative errno.
 */
int syscall_filter_install(bool network);
