/* Declares the handler of each served row of the table. */
#pragma once

#include "sentry/table.h"
#include "sentry/task.h"

#define PASS(name)
#define PASS_IF(name, rules, error, note)
#define REFUSE(name, error, note)
#define SERVE(name, flags, note) syscall_handler sys_##name;
#define SERVE_UNLESS(name, rules, flags, note) syscall_handler sys_##name;
#define CLOSING(name)
#define TRANSLATE(name, flags, note) syscall_handler translate_##name;
#define TRANSLATE_UNLESS(name, rules, flags, note) syscall_handler translate_##name;
#define SHIFT_UNLESS(name, rules, flags, note) syscall_handler shift_##name;
#include "sentry/table.def"
