/* Declares sys_NAME() for each served row of the table. */
#pragma once

#include "sentry/table.h"
#include "sentry/task.h"

#define PASS(name)
#define PASS_IF(name, rules, error, note)
#define REFUSE(name, error, note)
#define SERVE(name, flags, note) syscall_handler sys_##name;
#define SERVE_UNLESS(name, rules, flags, note) syscall_handler sys_##name;
#define CLOSING(name)
#include "sentry/table.def"
