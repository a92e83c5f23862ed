/* One typed setting: from the text that a person wrote to a checked field of a struct. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>

enum setting_type {
    SETTING_TEXT,     /* char *, NULL if empty */
    SETTING_PATH,     /* the same, and absolute */
    SETTING_BOOL,     /* bool */
    SETTING_CHOICE,   /* an enum: the index in `choices` */
    SETTING_COUNT,    /* unsigned */
    SETTING_DURATION, /* int64_t, milliseconds */
    SETTING_SIZE,     /* uint64_t, bytes */
    SETTING_PERCENT,  /* double, as a fraction */
};

struct setting {
    const char *name;
    enum setting_type type;
    unsigned offset;
    const char *fallback;
    double min, max;
    const char *choices; /* separated by spaces */
    bool needs_restart;
    /* A setting with `help` is also an option on the command line. */
    char letter;
    const char *argument, *help;
};

/* Removes surrounding quotes and a trailing comment. */
char *setting_unquote(const char *text, GError **error);
bool setting_parse(const struct setting *setting, const char *text, void *object, GError **error);
void setting_copy(const struct setting *setting, const void *from, void *to);
void setting_clear(const struct setting *setting, void *object);
/* For strings and booleans. */
bool setting_equal(const struct setting *setting, const void *a, const void *b);

/* Sets `error` and returns false. */
bool setting_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
