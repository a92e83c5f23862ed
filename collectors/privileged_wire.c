#include "collectors/privileged_wire.h"

#include <string.h>
#include <sys/socket.h>

#include "collectors/descriptor.h"

union one_descriptor {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

int wire_send(int socket, const void *message, size_t size, int fd)
{
    union one_descriptor control = {.room = {0}};
    struct iovec body = {(void *)message, size};
    struct msghdr envelope = {.msg_iov = &body, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &envelope, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int wire_receive(int socket, void *message, size_t size, int *fd)
{
    union one_descriptor control;
    struct iovec body = {message, size};
    /* Without the padding, there is no room for a second descriptor. */
    struct msghdr envelope = {.msg_iov = &body,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = CMSG_LEN(sizeof *fd)};
    ssize_t received = TEMP_FAILURE_RETRY(recvmsg(socket, &envelope, MSG_CMSG_CLOEXEC));

    *fd = envelope.msg_flags & MSG_CTRUNC ? -EMFILE : -EBADF;
    if (received > 0 && envelope.msg_controllen >= CMSG_LEN(sizeof *fd))
        memcpy(fd, CMSG_DATA(&control.header), sizeof *fd);
    if (received == (ssize_t)size)
        return 0;
    descriptor_clear(fd);
    return -EPIPE;
}
