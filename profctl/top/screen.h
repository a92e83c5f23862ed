/* What `profctl top` shows, and its keys. It owns the terminal while it lives. */
#pragma once

#include "proto/profile.h"

typedef struct screen Screen;

struct screen *screen_new(GError **error);
void screen_free(struct screen *screen);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Screen, screen_free)

/* Takes `profile`, and shows it unless the user has paused. */
void screen_show(struct screen *screen, struct profile *profile);
/* Says, from now on, why no more is coming. `reason` is static. */
void screen_show_end(struct screen *screen, const char *reason);

/* Acts on the keys that are waiting. Returns false if the user has quit. */
bool screen_read_keys(struct screen *screen);
