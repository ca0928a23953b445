/* Interfaces, by netlink and by ioctl. */
#include "test/guest/socket.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

GUEST_TEST(netlink, getifaddrs_has_loopback)
{
	struct ifaddrs *list;
	int found = 0;

	EXPECT_OK(getifaddrs(&list));
	for (struct ifaddrs *item = list; item; item = item->ifa_next) {
		const struct sockaddr_in *address = (void *)item->ifa_addr;
		const struct sockaddr_in *mask = (void *)item->ifa_netmask;

		if (!address || address->sin_family != AF_INET ||
		    address->sin_addr.s_addr != htonl(INADDR_LOOPBACK))
			continue;
		EXPECT_STREQ(item->ifa_name, "lo");
		EXPECT_EQ(ntohl(mask->sin_addr.s_addr), 0xff000000);
		EXPECT(item->ifa_flags & IFF_LOOPBACK && item->ifa_flags & IFF_UP);
		found++;
	}
	EXPECT_EQ(found, 1);
}

GUEST_TEST(netlink, loopback_is_the_only_interface, .sandbox_only = true)
{
	struct if_nameindex *list = if_nameindex();
	struct ifconf config = { 0 };

	EXPECT(list && list[0].if_index == 1 && !list[1].if_name);
	EXPECT_OK(ioctl(new_socket(AF_INET, SOCK_DGRAM), SIOCGIFCONF, &config));
	EXPECT_EQ(config.ifc_len, sizeof(struct ifreq));
}

GUEST_TEST(netlink, interface_ioctls)
{
	struct ifreq request = { .ifr_name = "lo" };
	char name[IF_NAMESIZE];

	EXPECT_EQ(if_nametoindex("lo"), 1);
	EXPECT_EQ(if_nametoindex("no-such"), 0);
	EXPECT_STREQ(if_indextoname(1, name), "lo");
	EXPECT_OK(ioctl(new_socket(AF_INET, SOCK_DGRAM), SIOCGIFFLAGS, &request));
	EXPECT_EQ(request.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
}

GUEST_TEST(netlink, errors_name_their_request)
{
	int fd = new_socket(AF_NETLINK, SOCK_RAW);
	struct {
		struct nlmsghdr header;
		struct ifinfomsg link;
	} request = {
		.header = { sizeof(request), RTM_GETLINK, NLM_F_REQUEST, 77, 0 },
		.link.ifi_index = INT_MAX,
	};
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;

	/* One that claims to be longer than it is goes unanswered. */
	EXPECT_OK(write(fd, &request, sizeof(request) - 4));
	EXPECT_OK(write(fd, &request, sizeof(request)));
	EXPECT_EQ(read(fd, &reply, sizeof(reply)), sizeof(reply));
	EXPECT_EQ(reply.header.nlmsg_type, NLMSG_ERROR);
	EXPECT_EQ(reply.header.nlmsg_seq, 77);
	EXPECT_EQ(reply.header.nlmsg_pid, getpid());
	EXPECT_EQ(reply.body.error, -ENODEV);
	EXPECT_EQ(ready(fd, POLLIN, 0), 0);
}
