#include "net/relay/relay.h"

struct relay relay;

void relay_report_denial(const struct journey *journey, const struct destination *destination)
{
	autobuf struct buf fields = { 0 };
	char text[DESTINATION_TEXT_SIZE];

	if (journey)
		journal_denied(journey, destination);
	if (trunk_is_congested(&relay.sentry))
		return;
	buf_put_string(&fields, destination_format(destination, text));

	const struct refusal_ground ground = policy_explain_refusal(&relay.policy, destination);

	buf_put_string(&fields, ground.rule);
	buf_put_string(&fields, ground.remedy);
	trunk_post(&relay.sentry, TRUNK_DENIED, &fields, -1);
}

int relay_connect(int type, const struct endpoint *to)
{
	const struct address address = address_of(ip_is_v4(&to->ip) ? AF_INET : AF_INET6, to);
	autoclose int fd = check(socket(address.family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));

	if (fd < 0)
		return fd == -EAFNOSUPPORT ? -ENETUNREACH : -ENOBUFS;
	if (connect(fd, (const struct sockaddr *)address.bytes, address.length) < 0 &&
	    errno != EINPROGRESS)
		return last_error();
	return take_fd(&fd);
}
