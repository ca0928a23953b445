/* kept_datagrams [CASE...]: UDP, Unix datagrams and netlink across a checkpoint. See kept.h. */
#include "test/guest/programs/kept_socket.h"

#include <linux/rtnetlink.h>

static void tell(int fd, struct name to, const char *text)
{
	SAME(sendto(fd, text, strlen(text), 0, &to.any, to.size), strlen(text));
}

static bool hears_from(int fd, struct name sender, const char *text)
{
	struct name from = { .size = sizeof(from.un) };
	char got[64];
	const ssize_t size = recvfrom(fd, got, sizeof(got), 0, &from.any, &from.size);

	return size == (ssize_t)strlen(text) && memcmp(got, text, strlen(text)) == 0 &&
	       names_equal(from, sender);
}

#define HEAR_FROM(fd, sender, text) SAME(hears_from(fd, sender, text), true)

static void udp_senders(void)
{
	const int server = bound(SOCK_DGRAM, loopback(0)), gone = bound(SOCK_DGRAM, loopback(0));
	const struct name name = name_of(server), gone_name = name_of(gone);
	const int client = MUST_FD(dial(SOCK_DGRAM, name));

	tell(gone, name, "one");
	tell(client, name, "");
	tell(gone, name, "");
	SAY(client, "two");
	close(gone);
	tell(server, name_of(client), "back");
	rest();
	HEAR_FROM(server, gone_name, "one");
	HEAR_FROM(server, name_of(client), "");
	HEAR_FROM(server, gone_name, "");
	HEAR_FROM(server, name_of(client), "two");
	HEAR_NOTHING(server);
	HEAR(client, "back");
	SAY(client, "three");
	HEAR_FROM(server, name_of(client), "three");
}

static void udp_refused(void)
{
	/* Nothing receives there, and no other case can be given the port. */
	const int client = MUST_FD(dial(SOCK_DGRAM, loopback(9)));

	SAY(client, "anyone?");
	MUST(events_of(client, POLLIN, -1));
	rest();
	SAME(events_of(client, POLLIN, 0) != 0, true);
	FAILS(recvfrom(client, &(char){ 0 }, 1, 0, &(struct sockaddr){ 0 }, &(socklen_t){ 0 }),
	      ECONNREFUSED);
	HEAR_NOTHING(client);
}

static void udp_shut(void)
{
	const int server = bound(SOCK_DGRAM, loopback(0));
	const int mute = MUST_FD(dial(SOCK_DGRAM, name_of(server)));
	const int deaf = MUST_FD(dial(SOCK_DGRAM, name_of(server)));

	MUST(shutdown(mute, SHUT_WR));
	MUST(shutdown(deaf, SHUT_RD));
	rest();
	FAILS(send(mute, "x", 1, MSG_NOSIGNAL), EPIPE);
	tell(server, name_of(mute), "heard");
	HEAR(mute, "heard");
	HEAR(deaf, "");
	SAY(deaf, "said");
	HEAR(server, "said");
}

static void unix_targets(void)
{
	const int logger = bound(SOCK_DGRAM, unix_name("logger"));
	const int named = bound(SOCK_DGRAM, unix_name("@named"));
	const int client = MUST_FD(dial(SOCK_DGRAM, unix_name("logger")));
	const int lost = bound(SOCK_DGRAM, unix_name("@lost"));
	const int orphan = MUST_FD(dial(SOCK_DGRAM, unix_name("@lost")));

	set_option(logger, SOL_SOCKET, SO_PASSCRED, 1);
	tell(named, unix_name("logger"), "one");
	SAY(client, "two");
	close(lost);
	rest();
	HEAR_FROM(logger, unix_name("@named"), "one");
	SAME(hear_with_cred(logger, "two").pid, getpid());
	MUST(unlink("logger"));
	SAY(client, "three");
	HEAR(logger, "three");
	tell(logger, unix_name("@named"), "four");
	HEAR(named, "four");
	FAILS(sendmsg(orphan, &(struct msghdr){ 0 }, MSG_NOSIGNAL), ECONNREFUSED);
}

/* Writes numbers until the target, and then the sender's own buffer, are full. */
static int flood(int fd)
{
	int count = 0;
	const struct msghdr message = { .msg_iov = &(struct iovec){ &count, sizeof(count) },
					.msg_iovlen = 1 };

	while (sendmsg(fd, &message, MSG_DONTWAIT) > 0)
		count++;
	while (send(fd, &count, sizeof(count), MSG_DONTWAIT) > 0)
		count++;
	return count;
}

static void stall(const char *name, bool sender_closes)
{
	const int target = bound(SOCK_DGRAM, unix_name(name));
	const int sender = MUST_FD(dial(SOCK_DGRAM, unix_name(name)));
	const int count = flood(sender);
	int got;

	if (sender_closes)
		close(sender);
	rest();
	for (int i = 0; i < count; i++) {
		SAME(read(target, &got, sizeof(got)), sizeof(got));
		SAME(got, i);
	}
	HEAR_NOTHING(target);
}

static void stalled_sender(void)
{
	stall("@stalled", false);
}

static void stalled_and_closed(void)
{
	stall("@closed", true);
}

static void pair(void)
{
	int ends[2];

	MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	SAY(ends[0], "one");
	SAY(ends[0], "two");
	SAY(ends[1], "three");
	rest();
	SAME(option(ends[0], SOL_SOCKET, SO_TYPE), SOCK_DGRAM);
	HEAR(ends[1], "one");
	HEAR(ends[1], "two");
	HEAR(ends[0], "three");
}

static void ask_for_link(int fd, uint32_t sequence)
{
	const struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} request = { { sizeof(request), RTM_GETLINK, NLM_F_REQUEST, sequence, 0 },
		      { .ifi_index = 1 } };

	SAME(write(fd, &request, sizeof(request)), sizeof(request));
}

static void netlink(void)
{
	const int fd = MUST_FD(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
	struct nlmsghdr answer;

	ask_for_link(fd, 1);

	const struct name name = name_of(fd);

	rest();
	ask_for_link(fd, 2);
	for (uint32_t sequence = 1; sequence <= 2; sequence++) {
		SAME(read(fd, &answer, sizeof(answer)), sizeof(answer));
		SAME(answer.nlmsg_type, RTM_NEWLINK);
		SAME(answer.nlmsg_seq, sequence);
	}
	SAME(names_equal(name_of(fd), name), true);
}

static void sleeper(void)
{
	const int server = bound(SOCK_DGRAM, loopback(0)), client = bound(SOCK_DGRAM, loopback(0));
	const pid_t child = fork_sleeper();

	if (child == 0) {
		HEAR_FROM(server, name_of(client), "wake");
		_exit(0);
	}
	rest();
	tell(client, name_of(server), "wake");
	reap(child);
}

int main(int argc, char **argv)
{
	static const struct kept_case cases[] = {
		CASE(udp_senders),  CASE(udp_refused),    CASE(udp_shut),
		CASE(unix_targets), CASE(stalled_sender), CASE(stalled_and_closed),
		CASE(pair),         CASE(netlink),        CASE(sleeper),
	};

	return run_cases(cases, ARRAY_SIZE(cases), argv + 1);
}
