/* System V message queues. */
#include "test/guest/ipc.h"

#include <sys/msg.h>

struct message {
	long type;
	char text[16];
};

static int new_queue(void)
{
	return own_queue(msgget(IPC_PRIVATE, 0600));
}

static int send_text(int id, long type, const char *text, int flags)
{
	struct message message = { .type = type };

	format_into(message.text, sizeof(message.text), "%s", text);
	return msgsnd(id, &message, strlen(text), flags);
}

/* The text, or the errno's name. */
static const char *receive(int id, long type, size_t room, int flags)
{
	static struct message message;
	ssize_t size = msgrcv(id, &message, room, type, flags);

	if (size < 0)
		return errno_name(errno);
	message.text[size] = '\0';
	return message.text;
}

GUEST_TEST(msg, types)
{
	int id = new_queue();
	struct msqid_ds status;

	EXPECT_OK(send_text(id, 3, "a", 0));
	EXPECT_OK(send_text(id, 2, "b", 0));
	EXPECT_OK(send_text(id, 1, "c", 0));
	EXPECT_OK(send_text(id, 1, "d", 0));
	EXPECT_OK(send_text(id, 4, "", 0));
	EXPECT_OK(msgctl(id, IPC_STAT, &status));
	EXPECT(status.msg_qnum == 5 && status.msg_cbytes == 4 && status.msg_lspid == getpid());

	EXPECT_STREQ(receive(id, 5, 8, IPC_NOWAIT), "ENOMSG");
	EXPECT_STREQ(receive(id, -2, 8, 0), "c");
	EXPECT_STREQ(receive(id, 3, 8, MSG_EXCEPT), "b");
	EXPECT_STREQ(receive(id, 4, 8, 0), "");
	EXPECT_STREQ(receive(id, LONG_MIN, 8, 0), "d");
	EXPECT_STREQ(receive(id, 0, 8, 0), "a");
}

GUEST_TEST(msg, sizes_and_bad_arguments)
{
	int id = new_queue();

	EXPECT_ERRNO(send_text(id, 0, "a", 0), EINVAL);
	EXPECT_ERRNO(msgsnd(id, bad_address(), 1, 0), EFAULT);
	EXPECT_ERRNO(msgsnd(id, &(struct message){ .type = 1 }, SIZE_MAX, 0), EINVAL);
	EXPECT_OK(send_text(id, 1, "long", 0));
	EXPECT_STREQ(receive(id, 0, SIZE_MAX, 0), "EINVAL");
	EXPECT_STREQ(receive(id, 0, 2, 0), "E2BIG");
	EXPECT_STREQ(receive(id, 0, 2, MSG_NOERROR), "lo");
	EXPECT_STREQ(receive(id, 0, 2, IPC_NOWAIT), "ENOMSG");
}

GUEST_TEST(msg, full_queue_blocks_the_sender)
{
	int id = new_queue();
	struct event sending = event_new();
	struct msqid_ds status;

	EXPECT_OK(msgctl(id, IPC_STAT, &status));
	status.msg_qbytes = 6;
	EXPECT_OK(msgctl(id, IPC_SET, &status));
	EXPECT_OK(send_text(id, 1, "first", 0));
	EXPECT_ERRNO(send_text(id, 1, "second", IPC_NOWAIT), EAGAIN);

	pid_t child = EXPECT_OK(fork());
	if (child == 0) {
		event_post(sending);
		_exit(send_text(id, 1, "second", 0));
	}
	await_sleep(child, sending);
	EXPECT_STREQ(receive(id, 0, 8, 0), "first");
	EXPECT_STREQ(receive(id, 0, 8, 0), "second");
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(msg, receiver_waits_for_its_type_or_removal)
{
	int id = new_queue();
	struct event receiving = event_new();
	pid_t child = EXPECT_OK(fork());

	if (child == 0) {
		event_post(receiving);
		EXPECT_STREQ(receive(id, 2, 8, 0), "wanted");
		event_post(receiving);
		EXPECT_STREQ(receive(id, 2, 8, 0), "EIDRM");
		_exit(0);
	}
	await_sleep(child, receiving);
	EXPECT_OK(send_text(id, 1, "other", 0));
	EXPECT_OK(send_text(id, 2, "wanted", 0));
	await_sleep(child, receiving);
	EXPECT_OK(msgctl(id, IPC_RMID, NULL));
	EXPECT_EQ(exit_code(child), 0);
}

GUEST_TEST(msg, signal_interrupts_despite_sa_restart)
{
	int id = new_queue();

	start_ticks(5000, SA_RESTART);
	EXPECT_STREQ(receive(id, 0, 8, 0), "EINTR");
}
