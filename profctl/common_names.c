#include "profctl/common_names.h"

#include <string.h>

#include "proto/profile_fold.h"

#define HEX_DIGITS G_CSET_DIGITS "abcdefABCDEF"

struct common_names {
    GHashTable *uses; /* from a stripped name to struct use */
};

struct use {
    bool before, after;
    const char *build_id; /* the only one that the name is used with, or "" */
};

/* "libfoo.so.1.2+0x1a2b0" becomes "libfoo.so", and a bare address "". Returns whether it did. */
static bool strip_offset(char *name)
{
    char *offset = g_strrstr(name, "0x");
    if (!offset || !offset[2] || offset[2 + strspn(offset + 2, HEX_DIGITS)] ||
        (offset > name && offset[-1] != '+'))
        return false;
    offset[offset > name ? -1 : 0] = '\0';
    char *version = strstr(name, ".so.");
    if (version)
        version[strlen(".so")] = '\0';
    return true;
}

/* Cuts off what compilers add to their copies of a function: ".isra.0", " [clone .cold]". */
static void strip_compiler_suffix(char *name)
{
    static const char *const markers[] = {
        ".isra", ".constprop", ".part",       ".cold",        ".lto_priv",
        ".llvm", ".__uniq",    ".localalias", ".specialized",
    };
    char *clone = strstr(name, " [clone .");
    if (clone)
        *clone = '\0';
    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++) {
        char *marker = strstr(name, markers[i]);
        const char *rest = marker ? marker + strlen(markers[i]) : NULL;
        /* "pkg.part" is a function in Go; only ".cold" and ".localalias" come without a number. */
        bool bare =
            rest && !*rest && (g_str_equal(marker, ".cold") || g_str_equal(marker, ".localalias"));
        if (bare || (rest && rest[0] == '.' && g_ascii_isdigit(rest[1])))
            *marker = '\0';
    }
    char *hash = g_strrstr(name, "::h");
    if (hash && strlen(hash) == strlen("::h") + 16 && strspn(hash + 3, HEX_DIGITS) == 16)
        *hash = '\0';
}

static void add_uses(struct common_names *names, const struct profile *profile, bool is_after)
{
    for (uint32_t id = 1, end = profile_sizes(profile).frames; id < end; id++) {
        const struct profile_frame *frame = profile_get_frame(profile, id);
        const char *build_id =
            profile_get_string(profile, profile_get_object(profile, frame->object)->build_id);
        g_autofree char *name = folded_name(profile_get_string(profile, frame->name));
        if (!strip_offset(name))
            strip_compiler_suffix(name);

        struct use *use = g_hash_table_lookup(names->uses, name);
        if (!use) {
            use = g_new(struct use, 1);
            *use = (struct use){.build_id = build_id};
            g_hash_table_insert(names->uses, g_strdup(name), use);
        }
        use->before |= !is_after;
        use->after |= is_after;
        if (strcmp(use->build_id, build_id) != 0)
            use->build_id = "";
    }
}

struct common_names *common_names_new(const struct profile *before, const struct profile *after)
{
    struct common_names *names = g_new(struct common_names, 1);
    names->uses = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    add_uses(names, before, false);
    add_uses(names, after, true);
    return names;
}

void common_names_free(struct common_names *names)
{
    g_hash_table_unref(names->uses);
    g_free(names);
}

bool common_names_rewrite(char *name, enum frame_kind *kind, void *names)
{
    GHashTable *uses = ((struct common_names *)names)->uses;
    g_autofree char *file = g_strdup(name);
    if (strip_offset(file)) {
        /* Within one build, offsets do tell functions apart. */
        const struct use *use = g_hash_table_lookup(uses, file);
        if (!*use->build_id)
            strip_offset(name);
        return true;
    }
    strip_compiler_suffix(name);
    if (*kind != FRAME_INLINED)
        return true;

    /* If the other build does not know this call, it counts its time as the caller's. */
    const struct use *use = g_hash_table_lookup(uses, name);
    *kind = FRAME_USER;
    return use->before && use->after;
}
