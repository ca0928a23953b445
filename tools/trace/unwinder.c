#include "tools/trace/unwinder.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "platform/compute.h"
#include "platform/x86_64/unwind/backtrace.h"

#define CPU_SECONDS 1
#define WALL_SECONDS 10
#define MAX_OUTPUT (64 << 10)
#define MAX_DATA (256 << 20)

/* A guest can make each run take all of its time, and is then given no more. */
#define MAX_FAILURES 8

static struct iovec map_file(int fd)
{
	struct stat st;
	struct iovec file = { 0 };

	if (fstat(fd, &st) < 0)
		return file;
	file.iov_base = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (file.iov_base != MAP_FAILED)
		file.iov_len = (size_t)st.st_size;
	return file;
}

/* Leaves `output` as the only descriptor. */
static int confine(int output)
{
	if (dup2(output, STDIN_FILENO) < 0 || close_range(STDIN_FILENO + 1, ~0U, 0) < 0 ||
	    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0)
		return last_error();
#ifndef __SANITIZE_ADDRESS__
	(void)setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_DATA, MAX_DATA });
#endif
	alarm(WALL_SECONDS);
	return confine_to_computing(CPU_SECONDS);
}

static _Noreturn void work(int output, struct reader capture, const int *fds, size_t fd_count,
			   bool with_instruction)
{
	struct iovec files[CAPTURE_MAX_REGIONS];
	struct buf text = { 0 };

	fd_count = MIN(fd_count, ARRAY_SIZE(files));
	for (size_t i = 0; i < fd_count; i++)
		files[i] = map_file(fds[i]);
	if (confine(output) < 0)
		_exit(EXIT_FAILURE);
	/* Apart, so that it survives a file that is the unwinder's end. */
	if (with_instruction && describe_instruction(&text, capture))
		(void)write_all(STDIN_FILENO, text.data, text.length);
	buf_truncate(&text, 0);
	_exit(!describe_backtrace(&text, capture, files, fd_count) ||
	      write_all(STDIN_FILENO, text.data, text.length) < 0);
}

static bool run(struct buf *out, struct reader capture, const int *fds, size_t fd_count,
		bool with_instruction)
{
	int ends[2], status;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return false;

	autoclose int input = ends[0];
	const pid_t pid = fork();

	if (pid == 0)
		work(ends[1], capture, fds, fd_count, with_instruction);
	close(ends[1]);
	if (pid < 0)
		return false;
	if (buf_read_all(out, input, MAX_OUTPUT) < 0) {
		buf_truncate(out, 0);
		kill(pid, SIGKILL);
	}
	return waitpid(pid, &status, 0) == pid && status == 0;
}

void unwind_confined(struct buf *out, struct reader capture, const int *fds, size_t fd_count,
		     bool with_instruction)
{
	static unsigned int failures;

	if (failures < MAX_FAILURES && run(out, capture, fds, fd_count, with_instruction))
		return;
	failures += failures < MAX_FAILURES;
	buf_printf(out, "(no backtrace: the unwinder gave up)\n");
}
