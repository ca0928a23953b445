/* Message queues. */
#include "sentry/ipc/msg.h"

#include "sentry/handlers.h"
#include "sentry/sys/args.h"

#include <sys/msg.h>

#define MAX_QUEUES 32000
#define MAX_MESSAGE_BYTES 8192
#define DEFAULT_QUEUE_BYTES 16384

/* A call to msgsnd() or msgrcv(). */
struct transfer {
	struct ipc_sleeper sleeper;
	const struct task *task;
	bool sending;
	int flags;
	/* What is still to be sent, or has been received. */
	struct message *message;
	/* What a receiver asks for. */
	long type;
	size_t room;
};

static int create(pid_t creator, key_t key, uint64_t size, struct ipc_object **out)
{
	struct queue *queue = xcalloc(1, sizeof(*queue));

	queue->capacity = DEFAULT_QUEUE_BYTES;
	*out = &queue->object;
	return 0;
}

static struct ipc_object *slots[MAX_QUEUES];
struct ipc_table msg_table = { .slots = slots, .capacity = MAX_QUEUES, .create = create };

long sys_msgget(struct task *task, const struct syscall *call)
{
	return ipc_get(&msg_table, task, int_arg(call, 0), 0, int_arg(call, 1));
}

static int message_new(uint64_t size, struct message **out)
{
	if (size > MAX_MESSAGE_BYTES)
		return -EINVAL;
	if (ipc_charge(sizeof(struct message) + size) < 0)
		return -ENOMEM;
	*out = xcalloc(1, sizeof(struct message) + size);
	(*out)->size = size;
	return 0;
}

static void message_free(struct message *message)
{
	if (!message)
		return;
	ipc_refund(sizeof(*message) + message->size);
	free(message);
}

static void drop_transfer(void *state)
{
	struct transfer *transfer = state;

	list_remove(&transfer->sleeper.link);
	message_free(transfer->message);
	free(transfer);
}

/* It lasts as long as the call. */
static struct transfer *transfer_new(const struct task *task, bool sending, int flags)
{
	struct transfer *transfer = xcalloc(1, sizeof(*transfer));

	transfer->task = task;
	transfer->sending = sending;
	transfer->flags = flags;
	waiter_keep(task->actor.waiter, transfer, drop_transfer);
	return transfer;
}

/* That of a call which has slept and has its result, or NULL in a call's first run. */
static struct transfer *woken_transfer(const struct task *task)
{
	const struct waiter *waiter = task->actor.waiter;

	return waiter->drop_state == drop_transfer ? waiter->state : NULL;
}

static bool wants(const struct transfer *receiver, const struct message *message)
{
	if (receiver->type == 0)
		return true;
	if (receiver->type < 0)
		return -message->type >= receiver->type;
	return (message->type == receiver->type) != ((receiver->flags & MSG_EXCEPT) != 0);
}

/* Moves a queued message to the receiver, if it has room. */
static int take(struct queue *queue, struct transfer *receiver, struct message *message)
{
	if (message->size > receiver->room && !(receiver->flags & MSG_NOERROR))
		return -E2BIG;
	list_remove(&message->link);
	queue->count--;
	queue->bytes -= message->size;
	queue->last_receiver = ipc_pid(receiver->task);
	queue->rtime = time(NULL);
	receiver->message = message;
	return 0;
}

static void offer(struct queue *queue, struct message *message)
{
	list_for_each(receiver, &queue->object.sleepers, struct transfer, sleeper.link) {
		if (receiver->sending || !wants(receiver, message))
			continue;
		ipc_wake(&receiver->sleeper, take(queue, receiver, message));
		if (receiver->message)
			return;
	}
}

/* As on Linux, the capacity in bytes bounds the number of messages too, which may be empty. */
static bool has_room(const struct queue *queue, const struct message *message)
{
	return queue->bytes + message->size <= queue->capacity && queue->count < queue->capacity;
}

static void append(struct queue *queue, struct message *message)
{
	list_append(&queue->messages, &message->link);
	queue->count++;
	queue->bytes += message->size;
}

int msg_restore(struct queue *queue, long type, const void *text, size_t size)
{
	struct message *message;
	int err = type < 1 ? -EINVAL : message_new(size, &message);

	if (err < 0)
		return err;
	message->type = type;
	memcpy(message->text, text, size);
	append(queue, message);
	return 0;
}

static void post(struct queue *queue, struct transfer *sender)
{
	struct message *message = take_ptr(&sender->message);

	append(queue, message);
	queue->last_sender = ipc_pid(sender->task);
	queue->stime = time(NULL);
	offer(queue, message);
}

static struct transfer *first_ready_sender(const struct queue *queue)
{
	list_for_each(sender, &queue->object.sleepers, struct transfer, sleeper.link) {
		/* A receiver has no message while it sleeps. */
		if (sender->message && has_room(queue, sender->message))
			return sender;
	}
	return NULL;
}

static void run_senders(struct queue *queue)
{
	for (struct transfer *sender; (sender = first_ready_sender(queue));) {
		ipc_wake(&sender->sleeper, 0);
		post(queue, sender);
	}
}

static int read_message(struct transfer *sender, guest_addr from, uint64_t size)
{
	struct message *message;
	int err = message_new(size, &message);

	if (err < 0)
		return err;
	sender->message = message;
	if (task_read(sender->task, from, (char *)message + offsetof(struct message, type),
		      sizeof(message->type) + size) < 0)
		return -EFAULT;
	return message->type < 1 ? -EINVAL : 0;
}

long sys_msgsnd(struct task *task, const struct syscall *call)
{
	struct transfer *sender = woken_transfer(task);
	struct ipc_object *object;

	if (sender)
		return sender->sleeper.result;
	sender = transfer_new(task, true, int_arg(call, 3));

	int err = read_message(sender, call->arg[1], call->arg[2]);
	if (err == 0)
		err = ipc_find(&msg_table, task, int_arg(call, 0), IPC_WRITE, &object);
	if (err < 0)
		return err;
	if (!has_room(queue_of(object), sender->message))
		return sender->flags & IPC_NOWAIT ? -EAGAIN
						  : ipc_sleep(object, &sender->sleeper, task);
	post(queue_of(object), sender);
	return 0;
}

/* The oldest that the receiver wants; for a negative type, the oldest of the lowest type. */
static struct message *choose(const struct queue *queue, const struct transfer *receiver)
{
	struct message *best = NULL;

	list_for_each(message, &queue->messages, struct message, link) {
		if (!wants(receiver, message) || (best && best->type <= message->type))
			continue;
		best = message;
		if (receiver->type >= 0)
			break;
	}
	return best;
}

static long deliver(const struct transfer *receiver, const struct message *message, guest_addr to)
{
	size_t size = MIN(message->size, receiver->room);
	int err = task_write(receiver->task, to,
			     (const char *)message + offsetof(struct message, type),
			     sizeof(message->type) + size);

	return err < 0 ? err : (long)size;
}

/* MSG_COPY, for which the type is a position in the queue. */
static long peek(const struct queue *queue, const struct transfer *receiver, guest_addr to)
{
	long position = 0;

	list_for_each(message, &queue->messages, struct message, link) {
		if (position++ != receiver->type)
			continue;
		if (message->size > receiver->room)
			return receiver->flags & MSG_NOERROR ? -EINVAL : -E2BIG;
		return deliver(receiver, message, to);
	}
	return -ENOMSG;
}

static long receive(struct task *task, struct queue *queue, struct transfer *receiver,
		    guest_addr to)
{
	struct message *message = choose(queue, receiver);

	if (!message && receiver->flags & IPC_NOWAIT)
		return -ENOMSG;
	if (!message)
		return ipc_sleep(&queue->object, &receiver->sleeper, task);

	int err = take(queue, receiver, message);
	if (err < 0)
		return err;
	run_senders(queue);
	return deliver(receiver, message, to);
}

long sys_msgrcv(struct task *task, const struct syscall *call)
{
	struct transfer *receiver = woken_transfer(task);
	int flags = int_arg(call, 4);
	guest_addr to = call->arg[1];
	struct ipc_object *object;

	if (receiver)
		return receiver->message ? deliver(receiver, receiver->message, to)
					 : receiver->sleeper.result;
	if ((long)call->arg[2] < 0 ||
	    (flags & MSG_COPY && (flags & MSG_EXCEPT || !(flags & IPC_NOWAIT))))
		return -EINVAL;
	int err = ipc_find(&msg_table, task, int_arg(call, 0), IPC_READ, &object);
	if (err < 0)
		return err;

	receiver = transfer_new(task, false, flags);
	receiver->room = call->arg[2];
	receiver->type = (long)call->arg[3];
	if (flags & MSG_COPY)
		return peek(queue_of(object), receiver, to);
	return receive(task, queue_of(object), receiver, to);
}

static int remove_queue(const struct task *task, int id)
{
	struct ipc_object *object;
	int err = ipc_find_owned(&msg_table, task, id, &object);

	if (err < 0)
		return err;
	struct queue *queue = queue_of(object);
	ipc_remove(&msg_table, object);
	list_for_each(message, &queue->messages, struct message, link)
		message_free(message);
	free(queue);
	return 0;
}

static void expel_forbidden(struct ipc_object *object)
{
	list_for_each(transfer, &object->sleepers, struct transfer, sleeper.link) {
		int want = transfer->sending ? IPC_WRITE : IPC_READ;

		if (ipc_permission(object, transfer->task, want) < 0)
			ipc_wake(&transfer->sleeper, -EACCES);
	}
}

static int set_status(const struct task *task, int id, guest_addr from)
{
	struct ipc_object *object;
	struct msqid_ds status;

	if (task_read(task, from, &status, sizeof(status)) < 0)
		return -EFAULT;
	int err = ipc_find_owned(&msg_table, task, id, &object);
	if (err < 0)
		return err;
	if (status.msg_qbytes > DEFAULT_QUEUE_BYTES &&
	    !cred_capable(task->actor.cred, CAP_SYS_RESOURCE))
		return -EPERM;
	err = ipc_set(object, &status.msg_perm);
	if (err < 0)
		return err;
	queue_of(object)->capacity = status.msg_qbytes;
	expel_forbidden(object);
	run_senders(queue_of(object));
	return 0;
}

static int get_status(const struct task *task, int id, int command, guest_addr to)
{
	struct ipc_object *object;
	int want = command == MSG_STAT_ANY ? 0 : IPC_READ;
	int err = command == IPC_STAT ? ipc_find(&msg_table, task, id, want, &object)
				      : ipc_find_slot(&msg_table, task, id, want, &object);

	if (err < 0)
		return err;
	const struct queue *queue = queue_of(object);
	const struct msqid_ds status = {
		.msg_perm = object->perm,
		.msg_stime = queue->stime,
		.msg_rtime = queue->rtime,
		.msg_ctime = object->ctime,
		.msg_cbytes = queue->bytes,
		.msg_qnum = queue->count,
		.msg_qbytes = queue->capacity,
		.msg_lspid = queue->last_sender,
		.msg_lrpid = queue->last_receiver,
	};
	err = task_write(task, to, &status, sizeof(status));
	return err < 0 || command == IPC_STAT ? err : object->id;
}

static int get_info(const struct task *task, int command, guest_addr to)
{
	struct msginfo info;

	/* It has padding. */
	memset(&info, 0, sizeof(info));
	info.msgmni = MAX_QUEUES;
	info.msgmax = MAX_MESSAGE_BYTES;
	info.msgmnb = DEFAULT_QUEUE_BYTES;
	for (int i = 0; command == MSG_INFO && i < msg_table.end; i++) {
		if (!slots[i])
			continue;
		info.msgpool++;
		info.msgmap += (int)queue_of(slots[i])->count;
		info.msgtql += (int)queue_of(slots[i])->bytes;
	}
	return ipc_write_info(&msg_table, task, to, &info, sizeof(info));
}

long sys_msgctl(struct task *task, const struct syscall *call)
{
	int id = int_arg(call, 0), command = int_arg(call, 1);

	if (id < 0)
		return -EINVAL;
	switch (command) {
	case IPC_STAT:
	case MSG_STAT:
	case MSG_STAT_ANY:
		return get_status(task, id, command, call->arg[2]);
	case IPC_SET:
		return set_status(task, id, call->arg[2]);
	case IPC_RMID:
		return remove_queue(task, id);
	case IPC_INFO:
	case MSG_INFO:
		return get_info(task, command, call->arg[2]);
	default:
		return -EINVAL;
	}
}

void msg_print(struct buf *out)
{
	buf_printf(out, "       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid"
			"  cuid  cgid      stime      rtime      ctime\n");
	for (int i = 0; i < msg_table.end; i++) {
		if (!slots[i])
			continue;
		const struct queue *queue = queue_of(slots[i]);
		const struct ipc_perm *perm = &slots[i]->perm;

		buf_printf(out, "%10d %10d  %4o  %10lu %10lu %5d %5d", perm->__key, slots[i]->id,
			   perm->mode, queue->bytes, queue->count, queue->last_sender,
			   queue->last_receiver);
		buf_printf(out, " %5u %5u %5u %5u %10ld %10ld %10ld\n", perm->uid, perm->gid,
			   perm->cuid, perm->cgid, queue->stime, queue->rtime, slots[i]->ctime);
	}
}
