#include "proto/client.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "proto/protocol.h"

#define READ_SIZE 65536

struct client {
    int fd;
    GString *input;
    size_t searched; /* no newline stands before this offset of `input` */
};

struct client *client_new(int fd)
{
    struct client *client = g_new0(struct client, 1);
    client->fd = fd;
    client->input = g_string_new(NULL);
    return client;
}

void client_free(struct client *client)
{
    if (!client)
        return;
    close(client->fd);
    g_string_free(client->input, true);
    g_free(client);
}

static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int cause = errno;
    close(fd);
    return -cause;
}

struct client *client_connect(const char *path, GError **error)
{
    int fd = connect_to(path);
    if (fd >= 0)
        return client_new(fd);
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(-fd),
                "cannot connect to profd at %s: %s", path, g_strerror(-fd));
    return NULL;
}

int client_fd(const struct client *client)
{
    return client->fd;
}

static const char *find_newline(const struct client *client)
{
    return memchr(client->input->str + client->searched, '\n',
                  client->input->len - client->searched);
}

bool client_has_reply(const struct client *client)
{
    return find_newline(client) != NULL;
}

bool client_send(struct client *client, json_t *request, GError **error)
{
    g_autofree char *text = json_dumps(request, JSON_COMPACT);
    json_decref(request);
    if (!text) {
        g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_BAD_REQUEST,
                    "an argument is not valid UTF-8");
        return false;
    }
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    for (const char *rest = line; *rest;) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(client->fd, rest, strlen(rest), MSG_NOSIGNAL));
        /* A daemon that hung up may have said why, and client_receive() will tell. */
        if (sent < 0 && errno == EPIPE)
            return true;
        if (sent < 0) {
            g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(errno),
                        "cannot write to profd: %s", g_strerror(errno));
            return false;
        }
        rest += sent;
    }
    return true;
}

static bool read_more(struct client *client)
{
    size_t length = client->input->len;
    client->searched = length;
    g_string_set_size(client->input, length + READ_SIZE);
    ssize_t size = TEMP_FAILURE_RETRY(read(client->fd, client->input->str + length, READ_SIZE));
    g_string_truncate(client->input, length + MAX(size, 0));
    return size > 0;
}

json_t *client_receive(struct client *client, GError **error)
{
    const char *newline;
    while (!(newline = find_newline(client)))
        if (!read_more(client))
            return NULL;

    size_t length = newline - client->input->str;
    json_error_t syntax;
    json_auto_t *reply = json_loadb(client->input->str, length, 0, &syntax);
    g_string_erase(client->input, 0, (gssize)length + 1);
    client->searched = 0;

    if (!reply) {
        g_set_error(error, PROTOCOL_ERROR, PROTOCOL_ERROR_FAILED, "profd's reply is not JSON: %s",
                    syntax.text);
        return NULL;
    }
    if (strcmp(protocol_type(reply), "error") == 0) {
        g_propagate_error(error, protocol_error_from_json(reply));
        return NULL;
    }
    return json_incref(reply);
}
