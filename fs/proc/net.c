/* /proc/net: a machine whose only interface is lo. */
#include "fs/proc/task.h"

#include <sys/socket.h>

static const char dev[] =
	"Inter-|   Receive                                                |  Transmit\n"
	" face |bytes    packets errs drop fifo frame compressed multicast"
	"|bytes    packets errs drop fifo colls carrier compressed\n"
	"    lo:       0       0    0    0    0     0          0         0"
	"        0       0    0    0    0     0       0          0\n";

static const char route[] =
	"Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n";

static const char ipv6_route[] = "00000000000000000000000000000001 80 "
				 "00000000000000000000000000000000 00 "
				 "00000000000000000000000000000000 "
				 "00000000 00000002 00000000 80200001       lo\n";

static const char arp[] =
	"IP address       HW type     Flags       HW address            Mask     Device\n";

/* The file's name tells which. */
static int show_sockets(const struct pseudo_request *request, struct buf *out)
{
	const char *name = request->node->entry->name;
	int family = strchr(name, '6') ? AF_INET6 : AF_INET;

	proc_source->list_sockets(out, streq(name, "unix") ? AF_UNIX : family,
				  skip_prefix(name, "udp") ? SOCK_DGRAM : SOCK_STREAM);
	return 0;
}

const struct pseudo_entry proc_net_entries[] = {
	{ PSEUDO_TEXT("arp", arp) },
	{ PSEUDO_TEXT("dev", dev) },
	{ PSEUDO_TEXT("if_inet6", "00000000000000000000000000000001 01 80 10 80       lo\n") },
	{ PSEUDO_TEXT("ipv6_route", ipv6_route) },
	{ PSEUDO_TEXT("route", route) },
	{ PSEUDO_SHOW("tcp", show_sockets) },
	{ PSEUDO_SHOW("tcp6", show_sockets) },
	{ PSEUDO_SHOW("udp", show_sockets) },
	{ PSEUDO_SHOW("udp6", show_sockets) },
	{ PSEUDO_SHOW("unix", show_sockets) },
	{ 0 },
};
