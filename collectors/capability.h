/* The calling thread's capabilities. */
#pragma once

#include <stdbool.h>
#include <sys/capability.h>

static inline bool has_capability(cap_value_t capability)
{
    cap_t held = cap_get_proc();
    cap_flag_value_t value = CAP_CLEAR;
    cap_get_flag(held, capability, CAP_EFFECTIVE, &value);
    cap_free(held);
    return value == CAP_SET;
}
