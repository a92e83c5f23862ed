/* The commands. Each is defined beside its code, and listed in main.c. */
#pragma once

#include "profctl/cli.h"

extern const struct command record_command;
extern const struct command attach_command;
extern const struct command export_command;
extern const struct command status_command;
extern const struct command doctor_command;
extern const struct command explain_command;
extern const struct command push_command;
extern const struct command diff_command;
extern const struct command top_command;
