#include "net/netlink.h"

#include "net/interface.h"
#include "net/name.h"
#include "platform/buf.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>

/* Bounds the work that one datagram can ask for. */
#define MAX_REQUESTS 64

struct request {
	struct socket *socket;
	struct nlmsghdr header;
	struct reader body;
};

static void put_padded(struct buf *out, const void *data, size_t size)
{
	memcpy(memset(buf_extend(out, NLMSG_ALIGN(size)), 0, NLMSG_ALIGN(size)), data, size);
}

static void put_attribute(struct buf *out, int type, const void *data, size_t size)
{
	struct rtattr attribute = { .rta_len = RTA_LENGTH(size), .rta_type = type };

	put_padded(out, &attribute, sizeof(attribute));
	put_padded(out, data, size);
}

static void put_u32(struct buf *out, int type, uint32_t value)
{
	put_attribute(out, type, &value, sizeof(value));
}

static void put_u8(struct buf *out, int type, uint8_t value)
{
	put_attribute(out, type, &value, sizeof(value));
}

static void reply(const struct request *request, int type, int flags, const void *body, size_t size)
{
	struct origin kernel = { .from = address_unbound(AF_NETLINK) };
	struct nlmsghdr header = {
		.nlmsg_len = NLMSG_LENGTH(size),
		.nlmsg_type = type,
		.nlmsg_flags = flags,
		.nlmsg_seq = request->header.nlmsg_seq,
		.nlmsg_pid = request->socket->local.nl.nl_pid,
	};
	autobuf struct buf out = { 0 };

	put_padded(&out, &header, sizeof(header));
	put_padded(&out, body, size);
	if (datagram_deliver(request->socket, &kernel, out.data, out.length, NULL) < 0)
		request->socket->error = -ENOBUFS;
}

static void reply_link(const struct request *request, int flags)
{
	static const uint8_t no_address[6];
	static const struct rtnl_link_stats stats;
	static const struct rtnl_link_stats64 stats64;
	struct ifinfomsg link = {
		.ifi_type = ARPHRD_LOOPBACK,
		.ifi_index = LOOPBACK_INDEX,
		.ifi_flags = LOOPBACK_FLAGS | IFF_LOWER_UP,
	};
	autobuf struct buf out = { 0 };

	put_padded(&out, &link, sizeof(link));
	put_attribute(&out, IFLA_IFNAME, LOOPBACK_NAME, sizeof(LOOPBACK_NAME));
	put_u32(&out, IFLA_TXQLEN, LOOPBACK_QUEUE_LENGTH);
	put_u8(&out, IFLA_OPERSTATE, IF_OPER_UNKNOWN);
	put_u8(&out, IFLA_LINKMODE, IF_LINK_MODE_DEFAULT);
	put_u32(&out, IFLA_MTU, LOOPBACK_MTU);
	put_u32(&out, IFLA_GROUP, 0);
	put_attribute(&out, IFLA_QDISC, "noqueue", sizeof("noqueue"));
	put_attribute(&out, IFLA_ADDRESS, no_address, sizeof(no_address));
	put_attribute(&out, IFLA_BROADCAST, no_address, sizeof(no_address));
	put_attribute(&out, IFLA_STATS64, &stats64, sizeof(stats64));
	put_attribute(&out, IFLA_STATS, &stats, sizeof(stats));
	reply(request, RTM_NEWLINK, flags, out.data, out.length);
}

static void reply_address(const struct request *request, struct in6_addr ip)
{
	const int family = ip_is_v4(&ip) ? AF_INET : AF_INET6;
	const struct ifa_cacheinfo forever = { .ifa_prefered = UINT32_MAX,
					       .ifa_valid = UINT32_MAX };
	struct ifaddrmsg address = {
		.ifa_family = family,
		.ifa_prefixlen = family == AF_INET6 ? 128
				 : ip_is_own(&ip)   ? 32
						    : 8,
		.ifa_flags = IFA_F_PERMANENT,
		.ifa_scope = ip_is_own(&ip) ? RT_SCOPE_UNIVERSE : RT_SCOPE_HOST,
		.ifa_index = LOOPBACK_INDEX,
	};
	autobuf struct buf out = { 0 };

	put_padded(&out, &address, sizeof(address));
	if (family == AF_INET) {
		put_u32(&out, IFA_ADDRESS, ip_to_v4(&ip).s_addr);
		put_u32(&out, IFA_LOCAL, ip_to_v4(&ip).s_addr);
		put_attribute(&out, IFA_LABEL, LOOPBACK_NAME, sizeof(LOOPBACK_NAME));
	} else {
		put_attribute(&out, IFA_ADDRESS, &ip, sizeof(ip));
	}
	put_u32(&out, IFA_FLAGS, IFA_F_PERMANENT);
	put_attribute(&out, IFA_CACHEINFO, &forever, sizeof(forever));
	reply(request, RTM_NEWADDR, NLM_F_MULTI, out.data, out.length);
}

/* Routes, neighbours, rules and the rest are all empty. */
static void dump(struct request *request)
{
	const uint8_t *family = reader_bytes(&request->body, 1);
	const int done = 0;

	if (request->header.nlmsg_type == RTM_GETLINK)
		reply_link(request, NLM_F_MULTI);
	if (request->header.nlmsg_type == RTM_GETADDR) {
		if (!family || *family != AF_INET6)
			reply_address(request,
				      ip_from_v4((struct in_addr){ htonl(INADDR_LOOPBACK) }));
		/* With only loopback addresses, AI_ADDRCONFIG would find no name in IPv4. */
		if ((!family || *family != AF_INET6) && ip_routes_outward())
			reply_address(request, ip_own());
		if (!family || *family != AF_INET)
			reply_address(request, in6addr_loopback);
	}
	reply(request, NLMSG_DONE, NLM_F_MULTI, &done, sizeof(done));
}

static bool take(struct reader *reader, void *out, size_t size)
{
	const void *bytes = reader_bytes(reader, size);

	if (bytes)
		memcpy(out, bytes, size);
	return bytes != NULL;
}

/* The rest of an item of `length` bytes whose header has been taken, or a reader that failed. */
static struct reader take_body(struct reader *reader, size_t length, size_t header_size)
{
	const void *bytes =
		length < header_size ? NULL : reader_bytes(reader, length - header_size);

	if (!bytes)
		return (struct reader){ .failed = true };
	reader_bytes(reader, MIN(NLMSG_ALIGN(length) - length, reader->left));
	return reader_of(bytes, length - header_size);
}

static bool names_loopback(struct reader *attributes)
{
	struct rtattr attribute;

	while (take(attributes, &attribute, sizeof(attribute))) {
		struct reader value = take_body(attributes, attribute.rta_len, sizeof(attribute));

		if (value.failed)
			return false;
		if (attribute.rta_type == IFLA_IFNAME)
			return strnlen(value.next, value.left) == strlen(LOOPBACK_NAME) &&
			       memcmp(value.next, LOOPBACK_NAME, strlen(LOOPBACK_NAME)) == 0;
	}
	return false;
}

static int get_link(struct request *request)
{
	struct ifinfomsg link;

	if (!take(&request->body, &link, sizeof(link)))
		return -EINVAL;
	if (link.ifi_index ? link.ifi_index != LOOPBACK_INDEX : !names_loopback(&request->body))
		return -ENODEV;
	reply_link(request, 0);
	return 0;
}

static void acknowledge(const struct request *request, int err)
{
	struct nlmsgerr result = { .error = err, .msg = request->header };

	if (err < 0 || request->header.nlmsg_flags & NLM_F_ACK)
		reply(request, NLMSG_ERROR, NLM_F_CAPPED, &result, sizeof(result));
}

static void serve(struct request *request)
{
	int type = request->header.nlmsg_type;

	/* Types come in fours: new, delete, get and set. */
	if (!(request->header.nlmsg_flags & NLM_F_REQUEST) || type < RTM_BASE)
		acknowledge(request, 0);
	else if (type % 4 != RTM_GETLINK % 4)
		acknowledge(request, -EPERM);
	else if (request->header.nlmsg_flags & NLM_F_DUMP)
		dump(request);
	else if (type == RTM_GETLINK)
		acknowledge(request, get_link(request));
	else
		acknowledge(request, type == RTM_GETROUTE ? -ENETUNREACH : -EOPNOTSUPP);
}

/* Only the kernel can be spoken to. */
static int check_destination(const struct address *to)
{
	if (to->length < sizeof(to->nl) || to->family != AF_NETLINK)
		return -EINVAL;
	return to->nl.nl_pid || to->nl.nl_groups ? -EPERM : 0;
}

int netlink_connect(struct socket *socket, const struct address *address)
{
	int err = check_destination(address);

	return err < 0 ? err : name_choose(socket);
}

int netlink_send(struct socket *socket, const struct address *to, const struct datagram *datagram)
{
	struct reader reader = reader_of(datagram->data, datagram->size);
	struct request request = { .socket = socket };
	int err = to ? check_destination(to) : 0;

	if (err < 0)
		return err;
	if (socket->protocol != NETLINK_ROUTE)
		return -EPERM;
	name_choose(socket);

	for (int i = 0; i < MAX_REQUESTS && take(&reader, &request.header, NLMSG_HDRLEN); i++) {
		request.body = take_body(&reader, request.header.nlmsg_len, NLMSG_HDRLEN);
		if (request.body.failed)
			break;
		serve(&request);
	}
	return 0;
}
