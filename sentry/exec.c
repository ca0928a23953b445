#include "sentry/exec.h"

#include "platform/procfs.h"
#include "sentry/binary.h"
#include "sentry/privilege.h"

#include <sys/inotify.h>
#include <sys/random.h>

#define MAX_SCRIPT_DEPTH 5

struct exec_request {
	struct node *exe;
	/* The file that was named, which may be a script, and the ELF interpreter or NULL. */
	struct node *named, *loader;
	int program_fd, interpreter_fd;
	struct stub_plan plan;
};

void exec_request_free(struct exec_request *request)
{
	if (!request)
		return;
	node_put(request->exe);
	node_put(request->named);
	node_put(request->loader);
	close_fd(&request->program_fd);
	close_fd(&request->interpreter_fd);
	free(request);
}

const char *exec_request_path(const struct exec_request *request)
{
	return request->plan.strings;
}

static int open_executable(const struct actor *actor, const struct guest_path *path,
			   unsigned int flags, struct node **node)
{
	node_put(take_ptr(node));

	int err = vfs_lookup(actor, path, flags, node);
	if (err < 0)
		return err;
	if (S_ISLNK((*node)->attr.mode))
		return -ELOOP;
	if (!S_ISREG((*node)->attr.mode) || !(*node)->ops->open ||
	    node_permission(*node, actor->cred, X_OK) < 0)
		return -EACCES;
	node_notify(*node, IN_OPEN);
	return (*node)->ops->open(*node, actor, O_RDONLY);
}

static int open_interpreter(const struct actor *actor, const char *name, struct node **node)
{
	struct guest_path path;
	int err = guest_path_set(&path, name);

	return err < 0 ? err : open_executable(actor, &path, WALK_FOLLOW, node);
}

static bool is_relative_to_fd(const struct guest_path *path)
{
	return path->dirfd != AT_FDCWD && path->text[0] != '/';
}

/* The name by which the new program can find its file: AT_EXECFN, and a script's argument. */
static void name_program(struct stub_plan *plan, const struct guest_path *path,
			 const struct node *node)
{
	int length = is_relative_to_fd(path)
			     ? format_into(plan->strings, sizeof(plan->strings), "/dev/fd/%d%s%s",
					   path->dirfd, path->text[0] ? "/" : "", path->text)
			     : format_into(plan->strings, sizeof(plan->strings), "%s", path->text);
	const char *name = path->text[0] || !node->name ? plan->strings : node->name;
	const char *slash = strrchr(name, '/');

	plan->strings_length = plan->prefix_offset = (uint32_t)length + 1;
	format_into(plan->name, sizeof(plan->name), "%s", slash ? slash + 1 : name);
}

/* Puts `word` first among those that replace argv[0]. */
static int prepend_word(struct stub_plan *plan, const char *word)
{
	size_t size = strlen(word) + 1;
	char *words = plan->strings + plan->prefix_offset;

	if (size > sizeof(plan->strings) - plan->strings_length)
		return -E2BIG;
	memmove(words + size, words, plan->strings_length - plan->prefix_offset);
	memcpy(words, word, size);
	plan->strings_length += (uint32_t)size;
	plan->prefix_count++;
	return 0;
}

static bool closes_on_exec(const struct actor *actor, int fd)
{
	struct fd_info info;

	return procfs_fd_info(actor->tid, fd, &info) < 0 || info.flags & O_CLOEXEC;
}

/* Leaves in the request the first file of the chain that is no script. */
static int follow_scripts(const struct actor *actor, const struct guest_path *path,
			  struct exec_request *request)
{
	struct stub_plan *plan = &request->plan;

	for (int depth = 0; depth <= MAX_SCRIPT_DEPTH; depth++) {
		char head[BINARY_HEAD_SIZE] = { 0 };
		struct shebang line;

		if (pread(request->program_fd, head, sizeof(head), 0) < 0)
			return last_error();
		if (shebang_parse(head, &line) < 0)
			return 0;
		if (depth == 0 && is_relative_to_fd(path) && closes_on_exec(actor, path->dirfd))
			return -ENOENT;

		int err = depth == 0 ? prepend_word(plan, plan->strings) : 0;
		if (err == 0 && line.has_argument)
			err = prepend_word(plan, line.argument);
		if (err == 0)
			err = prepend_word(plan, line.interpreter);
		if (err < 0)
			return err;
		close_fd(&request->program_fd);
		request->program_fd = open_interpreter(actor, line.interpreter, &request->exe);
		if (request->program_fd < 0)
			return request->program_fd;
	}
	return -ELOOP;
}

static int plan_images(const struct actor *actor, struct exec_request *request)
{
	struct stub_plan *plan = &request->plan;
	struct elf_extras extras;
	int err = elf_parse(request->program_fd, &plan->program, &extras);

	if (err < 0)
		return err;
	plan->executable_stack = extras.executable_stack;
	plan->interpreter.fd = -1;
	if (!extras.interpreter[0])
		return 0;
	request->interpreter_fd = open_interpreter(actor, extras.interpreter, &request->loader);
	if (request->interpreter_fd < 0)
		return request->interpreter_fd;
	return elf_parse(request->interpreter_fd, &plan->interpreter, &extras) < 0 ? -ELIBBAD : 0;
}

int exec_prepare(const struct actor *actor, const struct guest_path *path, unsigned int flags,
		 struct exec_request **out)
{
	struct exec_request *request = xcalloc(1, sizeof(*request));

	request->interpreter_fd = -1;
	request->program_fd = open_executable(actor, path, flags, &request->exe);

	int err = MIN(request->program_fd, 0);
	if (err == 0) {
		request->named = node_get(request->exe);
		name_program(&request->plan, path, request->exe);
		err = follow_scripts(actor, path, request);
	}
	if (err == 0)
		err = plan_images(actor, request);
	if (err < 0)
		exec_request_free(request);
	else
		*out = request;
	return err;
}

void exec_commit(struct task *task)
{
	struct process *process = task->process;

	if (!task->exec)
		return;
	node_put(process->exe);
	process->exe = take_ptr(&task->exec->exe);
	task_set_cred(task, privilege_after_exec(task->actor.cred));

	const struct cred *cred = task->actor.cred;
	struct stub_plan *plan = &task->exec->plan;
	plan->uid = cred->uid.real;
	plan->euid = cred->uid.effective;
	plan->gid = cred->gid.real;
	plan->egid = cred->gid.effective;
	process->dumpable = plan->uid == plan->euid && plan->gid == plan->egid;
	if (getrandom(&plan->random, sizeof(plan->random), GRND_INSECURE) < 0)
		plan->random = (uint64_t)monotonic_ns();
	audit_exec(task, &(struct audit_program){ plan->strings, task->exec->named, process->exe,
						  task->exec->loader });
}

void exec_abandon(struct task *task, long result)
{
	if (task->exec)
		audit_exec_refused(task, task->exec->named, result);
	exec_request_free(take_ptr(&task->exec));
}

static long send_program(struct tracee *tracee, long interpreter_fd)
{
	struct task *task = task_of(tracee);
	struct exec_request *request = take_ptr(&task->exec);
	size_t size = offsetof(struct stub_plan, strings) + request->plan.strings_length;
	int fd = take_fd(&request->program_fd);

	request->plan.interpreter.fd = (int)interpreter_fd;
	int err = task_write(task, tracee->call.arg[2], &request->plan, size);
	if (interpreter_fd < 0 && request->plan.interpreter.segment_count)
		err = (int)interpreter_fd;
	exec_request_free(request);
	if (err == 0)
		return trap_install_fd(tracee, fd, -1, O_CLOEXEC, NULL);
	close(fd);
	return err;
}

long exec_hand_over(struct task *task)
{
	int err = task->exec ? trap_commit(&task->tracee) : -EBADF;

	if (err < 0)
		return err;
	if (task->exec->interpreter_fd < 0)
		return send_program(&task->tracee, -1);
	return trap_install_fd(&task->tracee, take_fd(&task->exec->interpreter_fd), -1, O_CLOEXEC,
			       send_program);
}
