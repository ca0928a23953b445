/* What the handlers of socket calls share. */
#pragma once

#include "net/socket.h"
#include "sentry/sys/args.h"
#include "sentry/task.h"

/* Linux's limit on the pieces of one message, and on the messages of one call. */
#define MAX_VECTOR 1024

struct guest_msghdr {
	guest_addr name;
	int32_t name_length;
	guest_addr iov;
	uint64_t iov_count;
	guest_addr control;
	uint64_t control_length;
	int32_t flags;
};

struct guest_mmsghdr {
	struct guest_msghdr header;
	uint32_t length;
};

/* A message's header with room for what it points to, as it lies in trap_scratch(). */
struct scratch_message {
	struct guest_msghdr header;
	struct guest_iovec iov;
	uint64_t word;
	char control[TRAP_SCRATCH_SIZE - sizeof(struct guest_msghdr) - sizeof(struct guest_iovec) -
		     sizeof(uint64_t)];
};

#define SCRATCH_FIELD(scratch, member) ((scratch) + offsetof(struct scratch_message, member))

/* Substitutes sendmsg() or recvmsg(), which is `nr`, on the descriptor of the guest's own call. */
long substitute_message(struct task *task, int nr, const struct scratch_message *message, int flags,
			trap_step *then);

/* The socket behind the call's first argument. */
int task_socket(struct task *task, struct socket **out);

/* Whether that descriptor is O_NONBLOCK. */
bool task_socket_nonblocking(const struct task *task);

/* Keeps a reference to `socket` as the state of the call, for its later steps. */
void task_keep_socket(struct task *task, struct socket *socket);

int task_read_address(const struct task *task, guest_addr from, int length, struct address *out);

/* As getsockname() does: cuts it to the length at `length_at`, and puts the whole length there. */
int task_write_address(const struct task *task, guest_addr to, guest_addr length_at,
		       const struct address *address);

/* Walks control messages, as a guest or the host laid them out. */
struct control_reader {
	const char *data;
	size_t length, offset;
};

struct control_part {
	int level, type;
	size_t offset; /* of its header */
	const void *data;
	size_t size;
};

/* Returns 1 with the next part, 0 at the end, or -EINVAL. */
int control_next(struct control_reader *reader, struct control_part *part);

/* The hook of struct trap_hooks, for writes that TCP would not fail as a pair does. */
long socket_pipe_broke(struct tracee *tracee, const struct syscall *call);

/* Serves an ioctl on a socket, or returns -ENOTTY. */
long socket_ioctl(struct task *task, const struct syscall *call);

/* Puts a new pair behind the call's descriptor, whose socket is spent, and serves the call again.
 */
long task_renew_socket(struct task *task, struct socket *socket);
