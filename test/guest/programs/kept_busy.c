/*
 * kept_busy [CASE...]: traffic that never rests, so that a checkpoint meets calls half done. In
 * each case one process sends rising numbers, and another must get each just once. See kept.h.
 */
#include "test/guest/programs/kept_socket.h"

#include <sys/msg.h>
#include <sys/sem.h>

#define LAST (-1L)
#define SEMAPHORE_VALUES 32768

/* `channel` is what the case has made for the two. */
static void exchange(const int *channel, void (*put)(const int *channel, long number),
		     long (*get)(const int *channel, long expected))
{
	const pid_t receiver = fork_sleeper();

	for (long expected = 0; receiver == 0; expected++) {
		const long number = get(channel, expected);

		if (number == LAST)
			_exit(0);
		SAME(number, expected);
	}
	close(resting[1]);
	for (long number = 0; !events_of(waking[0], POLLIN, 0); number++)
		put(channel, number);
	put(channel, LAST);
	reap(receiver);
}

static void put_written(const int *channel, long number)
{
	SAME(write(channel[0], &number, sizeof(number)), sizeof(number));
}

static void put_sent(const int *channel, long number)
{
	const struct msghdr message = { .msg_iov = &(struct iovec){ &number, sizeof(number) },
					.msg_iovlen = 1 };

	SAME(sendmsg(channel[0], &message, 0), sizeof(number));
}

static long get_received(const int *channel, long expected)
{
	struct name from = { .size = sizeof(from.un) };
	long number;

	SAME(recvfrom(channel[1], &number, sizeof(number), 0, &from.any, &from.size),
	     sizeof(number));
	return number;
}

static void stream(void)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	exchange(ends, put_sent, get_received);
}

static void send_datagrams(const char *name, void (*put)(const int *channel, long number))
{
	const int target = bound(SOCK_DGRAM, unix_name(name));

	exchange((int[]){ MUST_FD(dial(SOCK_DGRAM, unix_name(name))), target }, put, get_received);
}

static void written_datagrams(void)
{
	send_datagrams("@written", put_written);
}

static void sent_datagrams(void)
{
	send_datagrams("@sent", put_sent);
}

static void put_connected(const int *listener, long number)
{
	autoclose int client = MUST_FD(dial(SOCK_STREAM, name_of(*listener)));

	put_written(&client, number);
}

static long get_accepted(const int *listener, long expected)
{
	autoclose int server = MUST_FD(accept(*listener, NULL, NULL));

	return get_received((int[]){ -1, server }, expected);
}

static void tcp_connections(void)
{
	exchange(&(int){ listening(SOCK_STREAM, loopback(0), 0) }, put_connected, get_accepted);
}

static void unix_connections(void)
{
	exchange(&(int){ listening(SOCK_STREAM, unix_name(""), 0) }, put_connected, get_accepted);
}

static void put_message(const int *queue, long number)
{
	MUST(msgsnd(*queue, (long[]){ 1, number }, sizeof(number), 0));
}

static long get_message(const int *queue, long expected)
{
	long message[2];

	SAME(msgrcv(*queue, message, sizeof(long), 0, 0), sizeof(long));
	return message[1];
}

static void messages(void)
{
	exchange(&(int){ MUST_FD(msgget(IPC_PRIVATE, 0600)) }, put_message, get_message);
}

/* Semaphore 0 says whose turn it is, 1 counts the turns, and 2 marks the last. */
static void put_turn(const int *set, long number)
{
	const short step = number > 0 && number % SEMAPHORE_VALUES == 0 ? 1 - SEMAPHORE_VALUES : 1;
	struct sembuf steps[] = { { 0, 0, 0 }, { 0, 1, 0 }, { number == LAST ? 2 : 1, step, 0 } };

	MUST(semop(*set, steps, number == 0 ? 2 : 3));
}

static long get_turn(const int *set, long expected)
{
	unsigned short values[3];

	MUST(semop(*set, (struct sembuf[]){ { 0, -1, 0 }, { 0, 2, 0 } }, 2));
	MUST(semctl(*set, 0, GETALL, values));
	MUST(semop(*set, &(struct sembuf){ 0, -2, 0 }, 1));
	return values[2] ? LAST : expected - expected % SEMAPHORE_VALUES + values[1];
}

static void semaphores(void)
{
	exchange(&(int){ MUST_FD(semget(IPC_PRIVATE, 3, 0600)) }, put_turn, get_turn);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(stream),          CASE(written_datagrams), CASE(sent_datagrams),
		CASE(tcp_connections), CASE(unix_connections),  CASE(messages),
		CASE(semaphores),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
