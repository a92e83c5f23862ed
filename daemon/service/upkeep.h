/* The daemon's one timer: it follows CPU hotplug, applies the budget and feeds the watchdog. */
#pragma once

#include <glib.h>

#include "daemon/service/budget.h"
#include "daemon/service/usage.h"

struct server;

struct upkeep {
    struct server *server;
    guint timer;
    uint64_t watchdog_us; /* 0 if there is none */
    struct budget budget;
    struct usage reviewed; /* at the start of the budget's period */
    bool on_demand;        /* something ran for a client in this period */
    double cpu_share;      /* of the machine, in the last period; negative before there is one */
};

void upkeep_start(struct upkeep *upkeep, struct server *server);
void upkeep_stop(struct upkeep *upkeep);

/* Starts over from the server's settings. */
void upkeep_reset_budget(struct upkeep *upkeep);
