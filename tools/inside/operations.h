/* The operations of tools/agent/wire.h. Each gets as many arguments as main.c says, and a NULL. */
#pragma once

void operation_stat(char **arguments);
void operation_mkdir(char **arguments);
void operation_move(char **arguments);
void operation_remove(char **arguments);
void operation_list(char **arguments);
void operation_read(char **arguments);
void operation_write(char **arguments);
void operation_watch(char **arguments);
void operation_start(char **arguments);
void operation_processes(char **arguments);
void operation_call(char **arguments);
