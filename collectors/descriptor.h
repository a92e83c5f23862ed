/* Descriptors that close when their scope ends. A negative value, such as an errno, is none. */
#pragma once

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

static inline void descriptor_clear(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -EBADF;
}

#define auto_close __attribute__((cleanup(descriptor_clear)))

static inline int descriptor_steal(int *fd)
{
    int taken = *fd;
    *fd = -EBADF;
    return taken;
}

/* Turns a system call's -1 into a negative errno. */
static inline int or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* Returns a descriptor from which a copy of `bytes` can be read, or a negative errno. */
static inline int descriptor_holding(const void *bytes, size_t size)
{
    auto_close int fd = memfd_create("profd", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, bytes, size, 0) != (ssize_t)size)
        return -EIO;
    return descriptor_steal(&fd);
}
