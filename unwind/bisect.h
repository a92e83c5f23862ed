/* bsearch() finds only equals, and every search here is for a predecessor. */
#pragma once

#include <stddef.h>

/* How many indexes below `count` meet a condition on `index`, if all those come first. */
#define COUNT_LEADING(index, count, condition)                                                     \
    ({                                                                                             \
        size_t low_ = 0, high_ = (count);                                                          \
        while (low_ < high_) {                                                                     \
            size_t index = low_ + (high_ - low_) / 2;                                              \
            if (condition)                                                                         \
                low_ = (index) + 1;                                                                \
            else                                                                                   \
                high_ = (index);                                                                   \
        }                                                                                          \
        low_;                                                                                      \
    })
