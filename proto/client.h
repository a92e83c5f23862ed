/* The client's end of the socket. A client belongs to one thread. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define DEFAULT_SOCKET "/run/profd/profd.sock"

struct client;

/* Errors are in G_FILE_ERROR. */
struct client *client_connect(const char *path, GError **error);
/* Takes a socket that is connected already. */
struct client *client_new(int fd);
void client_free(struct client *client);

/* To poll, once client_has_reply() is false. */
int client_fd(const struct client *client);
bool client_has_reply(const struct client *client);

/* Takes the reference to `request`. */
bool client_send(struct client *client, json_t *request, GError **error);

/*
 * Waits for the next reply. Returns NULL with `error` set for a reply of type "error" (in
 * PROTOCOL_ERROR) or one that cannot be read, and NULL without when the daemon has gone.
 */
json_t *client_receive(struct client *client, GError **error);
