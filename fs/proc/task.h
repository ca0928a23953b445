/* The files of /proc/PID, shared between the tables and the code that fills them. */
#pragma once

#include "fs/proc/pseudo.h"

typedef int proc_show(const struct pseudo_request *request, struct buf *out);
typedef void proc_store(const struct pseudo_request *request, const char *value);

/* root.c */
extern const struct proc_source *proc_source;

/* task.c */
extern const struct pseudo_entry proc_process_entries[];
extern const struct pseudo_series proc_process_series;
void proc_task_set_owner(const struct pseudo_request *request, struct attr *attr);

/* fd.c */
extern const struct pseudo_entry proc_fd_entries[], proc_fdinfo_entries[];

/* image.c */
proc_show proc_show_cmdline, proc_show_environ, proc_show_auxv;

/* maps.c: for maps and smaps alike */
proc_show proc_show_maps;

/* mounts.c */
proc_show proc_show_mounts, proc_show_mountinfo;
/* As in mountinfo; 0 for a mount that is not attached. */
unsigned int proc_mount_id(const struct mount *mount);

/* net.c and sysctl.c */
extern const struct pseudo_entry proc_net_entries[], proc_sysctl_entries[];

/* settings.c */
proc_show proc_show_comm, proc_show_oom_score_adj, proc_show_coredump_filter, proc_show_loginuid;
proc_store proc_store_comm, proc_store_oom_score_adj, proc_store_coredump_filter,
	proc_store_loginuid;
/* The name that was written to the task's `comm`, or NULL if the host's name stands. */
const char *proc_written_name(const struct proc_task *task);

/* status.c */
proc_show proc_show_stat, proc_show_status, proc_show_limits, proc_show_children;
int proc_open_stat(const struct pseudo_request *request, int flags);

/* text.c */
/* Cuts the next line off the text at *cursor, which may be NULL. Returns NULL at the end. */
char *proc_next_line(char **cursor);
/* Adds `text`, with each byte that is in `special` as an octal escape. */
void proc_append_escaped(struct buf *out, const char *text, const char *special);
