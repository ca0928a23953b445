/* /proc/net: a machine whose only interface is lo. */
#include "fs/proc/task.h"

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

const struct pseudo_entry proc_net_entries[] = {
	{ PSEUDO_TEXT("arp", arp) },
	{ PSEUDO_TEXT("dev", dev) },
	{ PSEUDO_TEXT("if_inet6", "00000000000000000000000000000001 01 80 10 80       lo\n") },
	{ PSEUDO_TEXT("ipv6_route", ipv6_route) },
	{ PSEUDO_TEXT("route", route) },
	{ 0 },
};
