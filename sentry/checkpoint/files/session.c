/* Controlling terminals, and their foreground groups. */
#include "fs/pty.h"
#include "sentry/checkpoint/files/descriptor.h"

#include <sys/ioctl.h>

/* In place of a pty's number: the terminal that the sandbox's own command was given. */
#define OUTER_TERMINAL UINT32_MAX

struct session {
	uint32_t id, terminal;
};

static struct session sessions[PTY_MAX + 1];
static size_t session_count;

/* The terminal that a process leads a session on, if a restore will have that. Else false. */
static bool terminal_of(const struct table *table, const struct process *process,
			struct process_stat *stat, uint32_t *terminal)
{
	if (!process_any_task(process) || procfs_process_stat(process->pid, stat) < 0 ||
	    stat->session != process->pid || !is_pty_slave(stat->terminal))
		return false;

	const struct node *node = pty_node(minor(stat->terminal));
	for (size_t i = 0; node && i < table->count; i++) {
		const struct descriptor *held = &table->all[i];

		if (held->type == FILE_PTY && held->object == minor(stat->terminal) &&
		    held->rdev != stat->terminal) {
			*terminal = (uint32_t)parse_index(node->name);
			return true;
		}
	}
	*terminal = OUTER_TERMINAL;
	return stat->terminal == outside_terminal();
}

int descriptors_save_terminals(struct saver *saver)
{
	autotable struct table table = { 0 };
	autobuf struct buf fields = { 0 };
	struct process_stat stat;
	uint32_t terminal;

	if (pty_count() == 0)
		return 0;

	const int err = table_survey(&table, &saver->why);
	list_for_each(process, process_list(), struct process, sibling) {
		if (terminal_of(&table, process, &stat, &terminal)) {
			buf_put_u32(&fields, (uint32_t)pid_to_guest(process->pid));
			buf_put_u32(&fields, terminal);
		}
	}
	return err < 0 ? err : put_list(saver, PART_CONTROLLING, &fields, 0, true);
}

/* Adds those in the session that have given up its terminal, or never had it. */
static void put_detached(struct buf *fields, pid_t session)
{
	struct process_stat stat;

	list_for_each(process, process_list(), struct process, sibling) {
		if (process_any_task(process) && procfs_process_stat(process->pid, &stat) == 0 &&
		    stat.session == session && !stat.terminal)
			buf_put_u32(fields, (uint32_t)pid_to_guest(process->pid));
	}
}

int session_save_foregrounds(struct saving *saving)
{
	struct process_stat stat;
	uint32_t terminal;

	if (pty_count() == 0)
		return 0;
	list_for_each(process, process_list(), struct process, sibling) {
		autobuf struct buf fields = { 0 };

		if (!terminal_of(&saving->table, process, &stat, &terminal))
			continue;
		buf_put_u32(&fields, (uint32_t)pid_to_guest(process->pid));
		buf_put_u32(&fields, (uint32_t)pid_to_guest(stat.foreground));
		put_detached(&fields, process->pid);

		const int err = saver_put(saving->saver, PART_FOREGROUND, &fields);
		if (err < 0)
			return err;
	}
	return 0;
}

int descriptors_load_terminals(uint32_t kind, struct reader *fields)
{
	if (kind != PART_CONTROLLING)
		return -EBADMSG;
	while (fields->left && !fields->failed && session_count < ARRAY_SIZE(sessions)) {
		sessions[session_count].id = reader_u32(fields);
		sessions[session_count++].terminal = reader_u32(fields);
	}
	return reader_finish(fields);
}

void session_finish(void)
{
	session_count = 0;
}

/* Gives -ENOTTY if the session is to have none. */
static int open_terminal(struct loader *loader, uint32_t guest_sid)
{
	const struct session *session = sessions;

	while (session < sessions + session_count && session->id != guest_sid)
		session++;
	if (session == sessions + session_count ||
	    (session->terminal == OUTER_TERMINAL && loader->terminal < 0))
		return -ENOTTY;
	if (session->terminal == OUTER_TERMINAL)
		return check(fcntl(loader->terminal, F_DUPFD_CLOEXEC, 0));

	const int master = pty_keep_master(loader, session->terminal);
	return master < 0 ? master : pty_open_slave(master, O_RDWR);
}

static int control(struct tracee *tracee, int terminal, uint64_t request, uint64_t argument)
{
	const int number = puppet_give_fd(tracee, terminal, -1, O_CLOEXEC);

	if (number < 0)
		return number;

	const struct syscall calls[] = { SYSCALL(ioctl, (uint64_t)number, request, argument),
					 SYSCALL(close, (uint64_t)number) };
	const int err = puppet_run_all(tracee, calls, ARRAY_SIZE(calls));
	return err < 0 && err != -ESRCH ? -EBADMSG : err;
}

int descriptors_enter_session(struct loader *loader, struct tracee *leader, uint32_t guest_sid)
{
	autoclose int terminal = open_terminal(loader, guest_sid);

	if (terminal < 0)
		return terminal == -ENOTTY ? 0 : terminal;
	return control(leader, terminal, TIOCSCTTY, 0);
}

/* A group that has ended may still be in the foreground. Then the leader's stays there. */
static int set_foreground(struct task *leader, int terminal, pid_t guest_group)
{
	const pid_t group = pid_to_host(guest_group);

	if (group <= 0 || !process_group_exists(group))
		return 0;

	const int err = task_write(leader, puppet_data(), &group, sizeof(group));
	return err < 0 ? err : control(&leader->tracee, terminal, TIOCSPGRP, puppet_data());
}

int session_load_foreground(struct loader *loader, struct reader *fields)
{
	const uint32_t id = reader_u32(fields);
	const pid_t group = (pid_t)reader_u32(fields);
	const struct process *leader = state_find_process(id);

	if (fields->failed || !leader)
		return -EBADMSG;

	autoclose int terminal = open_terminal(loader, id);
	if (terminal < 0)
		return terminal == -ENOTTY ? 0 : terminal;

	int err = set_foreground(process_any_task(leader), terminal, group);
	while (err == 0 && fields->left) {
		const struct process *process = state_find_process(reader_u32(fields));

		err = process && process != leader
			      ? control(&process_any_task(process)->tracee, terminal, TIOCNOTTY, 0)
			      : -EBADMSG;
	}
	return err;
}
