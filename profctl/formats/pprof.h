/* A profile in pprof's format. */
#pragma once

#include "proto/profile.h"

enum pprof_style {
    PPROF_FULL,
    PPROF_BARE, /* one sample type, no labels and no comments, for a server that has its own */
};

/* Not compressed. */
GBytes *pprof_encode(const struct profile *profile, enum pprof_style style);

/* With gzip, as files hold it. */
GBytes *pprof_compress(GBytes *encoded);
