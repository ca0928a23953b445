#include "net/interface.h"

#include "net/address.h"

#include <linux/sockios.h>
#include <net/if_arp.h>

static int put_address(struct ifreq *ifreq, in_addr_t ip)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr = { htonl(ip) } };

	memcpy(&ifreq->ifr_addr, &address, sizeof(address));
	return 0;
}

static int describe(unsigned int request, struct ifreq *ifreq)
{
	switch (request) {
	case SIOCGIFINDEX:
		ifreq->ifr_ifindex = LOOPBACK_INDEX;
		return 0;
	case SIOCGIFFLAGS:
		ifreq->ifr_flags = LOOPBACK_FLAGS;
		return 0;
	case SIOCGIFMTU:
		ifreq->ifr_mtu = LOOPBACK_MTU;
		return 0;
	case SIOCGIFTXQLEN:
		ifreq->ifr_qlen = LOOPBACK_QUEUE_LENGTH;
		return 0;
	case SIOCGIFMETRIC:
	case SIOCGIFMAP:
		memset(&ifreq->ifr_ifru, 0, sizeof(ifreq->ifr_ifru));
		return 0;
	case SIOCGIFHWADDR:
		ifreq->ifr_hwaddr = (struct sockaddr){ .sa_family = ARPHRD_LOOPBACK };
		return 0;
	case SIOCGIFADDR:
	case SIOCGIFDSTADDR:
		return put_address(ifreq, INADDR_LOOPBACK);
	case SIOCGIFNETMASK:
		return put_address(ifreq, IN_CLASSA_NET);
	case SIOCGIFBRDADDR:
		return put_address(ifreq, INADDR_ANY);
	case SIOCSIFFLAGS:
	case SIOCSIFADDR:
	case SIOCSIFNETMASK:
	case SIOCSIFMTU:
	case SIOCSIFHWADDR:
	case SIOCSIFNAME:
		return -EPERM;
	default:
		return -ENOTTY;
	}
}

int interface_ioctl(unsigned int request, struct ifreq *ifreq)
{
	if (request == SIOCGIFNAME) {
		if (ifreq->ifr_ifindex != LOOPBACK_INDEX)
			return -ENODEV;
		memcpy(ifreq->ifr_name, LOOPBACK_NAME, sizeof(LOOPBACK_NAME));
		return 0;
	}

	int err = describe(request, ifreq);

	if (err == 0 && strncmp(ifreq->ifr_name, LOOPBACK_NAME, sizeof(ifreq->ifr_name)) != 0)
		return -ENODEV;
	return err;
}
