/*
 * Reads stored windows back as the socket's messages. A query goes in short steps and holds
 * nothing of the file between them, so that writes and other queries can go in between, and it
 * makes no more output than its client has taken.
 */
#pragma once

#include "daemon/service/history_db.h"
#include "proto/profile_json.h"

struct history_selection {
    int64_t since_ms, until_ms; /* windows that overlap this range */
    uint64_t after;             /* and have a greater sequence number */
    bool report_missed;         /* send `missed` for sequence numbers that are absent */
    struct filter filter;
    enum window_form form;
    /* If set, `profile` messages with about so many joined windows in all, not `window` ones. */
    uint32_t max_windows;
    uint64_t max_bytes; /* of memory for one of those; a larger answer comes in several */
};

struct history_query;

struct history_query *history_query_new(const struct history_selection *selection);
void history_query_free(struct history_query *query);

/*
 * Appends lines to `out`, maybe none, and sets `caught_up` if no stored window is left. A further
 * step goes on with those that were stored since.
 */
bool history_query_step(struct history_query *query, struct history_db *db, GString *out,
                        bool *caught_up, GError **error);

/* The sequence number of the last window read, or the selection's `after`. */
uint64_t history_query_last_seq(const struct history_query *query);

/* The last message: `done`, with what was covered, or an error if a filter matched nothing. */
json_t *history_query_conclude(const struct history_query *query);
