/* Go's table of functions, which survives stripping, as Go 1.16 and later write it. */
#pragma once

#include "unwind/binary.h"

enum go_flag {
    GO_TOP_FRAME = 1 << 0, /* the stack ends here */
    GO_WRITES_SP = 1 << 1, /* `frame_size` does not account for what it does to sp */
};

#define GO_NAME_BYTES 1024

struct go_function {
    struct extent code;
    uint8_t flags; /* enum go_flag */
    /* The rest are offsets into the table's parts. */
    uint32_t name, frame_sizes, files, lines, unit;
};

bool go_function_at(struct binary *binary, uint64_t address, struct go_function *function);

/* How far sp has moved since the function was entered. */
bool go_frame_size(struct binary *binary, const struct go_function *function, uint64_t address,
                   int32_t *size);

/* Longer names are cut. */
bool go_function_name(struct binary *binary, const struct go_function *function,
                      char name[GO_NAME_BYTES]);

/* `sp_moved` says whether a GO_WRITES_SP function may have done so by the site. */
bool go_function_rule(struct binary *binary, const struct go_function *function,
                      struct code_site site, bool sp_moved, struct rule *rule);
