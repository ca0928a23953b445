/* What arguments point to. Each printer returns false, having added nothing, if it cannot read. */
#include "sentry/observe/arguments.h"

#include "net/pattern.h"
#include "sentry/observe/decode.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#define MAX_DATA 32
#define MAX_ITEMS 16
#define MAX_COUNTED_VARIABLES 1024
#define SIGNAL_COUNT 64

#define READ(at, object) (guest_read((at).tid, (at).address, &(object), sizeof(object)) == 0)

typedef bool printer(struct buf *out, struct pointee at);

void put_address(struct buf *out, guest_addr address)
{
	if (address)
		buf_printf(out, "%#" PRIx64, address);
	else
		buf_printf(out, "NULL");
}

static bool put_string(struct buf *out, struct pointee at, size_t most)
{
	char text[PATH_MAX + 1];
	const int length = guest_read_string(at.tid, at.address, text, most + 1);

	if (length < 0 &&
	    (length != -ENAMETOOLONG || guest_read(at.tid, at.address, text, most + 1)))
		return false;
	put_text(out, text, most);
	return true;
}

static bool put_path(struct buf *out, struct pointee at)
{
	return put_string(out, at, PATH_MAX);
}

static bool put_bytes(struct buf *out, struct pointee at, uint64_t size, size_t most)
{
	char bytes[PATH_MAX];
	const size_t shown = MIN(size, most);

	if (shown && guest_read(at.tid, at.address, bytes, shown) < 0)
		return false;
	/* getcwd() counts the terminator. */
	put_quoted(out, bytes, most == PATH_MAX ? strnlen(bytes, shown) : shown);
	if (size > shown)
		buf_printf(out, "...");
	return true;
}

static bool put_data(struct buf *out, struct pointee at)
{
	return put_bytes(out, at, MIN(at.next_argument, at.result), MAX_DATA);
}

static bool put_found_path(struct buf *out, struct pointee at)
{
	return put_bytes(out, at, MIN(at.next_argument, at.result), PATH_MAX);
}

static bool put_words(struct buf *out, struct pointee at)
{
	struct pointee word = at;

	if (!READ(at, word.address))
		return false;
	buf_printf(out, "[");
	for (size_t i = 0; READ(at, word.address) && word.address; i++) {
		buf_printf(out, "%s%s", i ? ", " : "", i == MAX_WORDS ? "..." : "");
		if (i == MAX_WORDS)
			break;
		if (!put_string(out, word, MAX_WORD_LENGTH))
			put_address(out, word.address);
		at.address += sizeof(guest_addr);
	}
	buf_printf(out, "]");
	return true;
}

static bool put_variables(struct buf *out, struct pointee at)
{
	guest_addr entry;
	size_t count = 0;

	put_address(out, at.address);
	for (; count < MAX_COUNTED_VARIABLES && READ(at, entry) && entry; count++)
		at.address += sizeof(entry);
	buf_printf(out, " /* %zu%s var%s */", count, count == MAX_COUNTED_VARIABLES ? "+" : "",
		   count == 1 ? "" : "s");
	return true;
}

/* Shows an array, whose length is the next argument, by `put_item`. */
static bool put_array(struct buf *out, struct pointee at, size_t item_size,
		      bool (*put_item)(struct buf *out, struct pointee *at))
{
	const uint32_t count = (uint32_t)at.next_argument;

	buf_printf(out, "[");
	for (uint32_t i = 0; i < count; i++, at.address += item_size) {
		buf_printf(out, "%s", i ? ", " : "");
		if (i == MAX_ITEMS || !put_item(out, &at)) {
			buf_printf(out, "...");
			break;
		}
	}
	buf_printf(out, "]");
	return true;
}

/* Takes the part's length off at->result, which is how much the call has moved. */
static bool put_part(struct buf *out, struct pointee *at)
{
	struct guest_iovec part;

	if (!READ(*at, part))
		return false;
	buf_printf(out, "{iov_base=");
	put_pointee(out, ARG_DATA, (struct pointee){ at->tid, part.base, part.length, at->result });
	buf_printf(out, ", iov_len=%" PRIu64 "}", part.length);
	at->result -= MIN(at->result, part.length);
	return true;
}

static bool put_vector(struct buf *out, struct pointee at)
{
	return put_array(out, at, sizeof(struct guest_iovec), put_part);
}

static bool put_poll(struct buf *out, struct pointee *at)
{
	struct pollfd slot;

	if (!READ(*at, slot))
		return false;
	buf_printf(out, "{fd=%d, events=", slot.fd);
	put_constant(out, SET_POLL, (uint16_t)slot.events);
	buf_printf(out, "}");
	return true;
}

static bool put_polls(struct buf *out, struct pointee at)
{
	return put_array(out, at, sizeof(struct pollfd), put_poll);
}

static void put_unix_name(struct buf *out, const struct address *address)
{
	const size_t size = address->length - offsetof(struct sockaddr_un, sun_path);
	const char *name = address->bytes + offsetof(struct sockaddr_un, sun_path);

	if (size == 0)
		return;
	buf_printf(out, ", sun_path=%s", name[0] ? "" : "@");
	put_quoted(out, name + !name[0], name[0] ? strnlen(name, size) : size - 1);
}

static bool put_socket_address(struct buf *out, struct pointee at)
{
	struct address address = { .bytes = { 0 } };
	char text[INET6_ADDRSTRLEN];

	address.length = MIN((uint32_t)at.next_argument, sizeof(address.bytes));
	if (address.length < sizeof(address.family) ||
	    guest_read(at.tid, at.address, address.bytes, address.length) < 0)
		return false;
	buf_printf(out, "{sa_family=");
	put_constant(out, SET_FAMILY, address.family);
	if (address.family == AF_UNIX)
		put_unix_name(out, &address);
	else if (address.family == AF_INET)
		buf_printf(out, ", sin_port=htons(%u), sin_addr=inet_addr(\"%s\")",
			   ntohs(address.in.sin_port),
			   inet_ntop(AF_INET, &address.in.sin_addr, text, sizeof(text)));
	else if (address.family == AF_INET6)
		buf_printf(out, ", sin6_port=htons(%u), inet_pton(AF_INET6, \"%s\", &sin6_addr)",
			   ntohs(address.in6.sin6_port),
			   inet_ntop(AF_INET6, &address.in6.sin6_addr, text, sizeof(text)));
	buf_printf(out, "}");
	return true;
}

static bool put_found_address(struct buf *out, struct pointee at)
{
	uint32_t length;

	if (guest_read(at.tid, at.next_argument, &length, sizeof(length)) < 0)
		return false;
	at.next_argument = length;
	return put_socket_address(out, at);
}

static bool put_message(struct buf *out, struct pointee at)
{
	struct msghdr header;

	if (!READ(at, header))
		return false;
	buf_printf(out, "{msg_name=");
	put_pointee(out, ARG_ADDRESS,
		    (struct pointee){ at.tid, (uintptr_t)header.msg_name, header.msg_namelen, 0 });
	buf_printf(out, ", msg_namelen=%u, msg_iov=", header.msg_namelen);
	put_pointee(out, ARG_VECTOR,
		    (struct pointee){ at.tid, (uintptr_t)header.msg_iov, header.msg_iovlen,
				      at.result });
	buf_printf(out, ", msg_iovlen=%zu, msg_controllen=%zu, msg_flags=", header.msg_iovlen,
		   header.msg_controllen);
	put_constant(out, SET_MESSAGE, (uint32_t)header.msg_flags);
	buf_printf(out, "}");
	return true;
}

static bool put_int(struct buf *out, struct pointee at)
{
	int value;

	if (!READ(at, value))
		return false;
	buf_printf(out, "[%d]", value);
	return true;
}

static bool put_option_value(struct buf *out, struct pointee at)
{
	at.next_argument = (uint32_t)at.next_argument;
	return at.next_argument == sizeof(int) ? put_int(out, at) : put_data(out, at);
}

static bool put_pair(struct buf *out, struct pointee at)
{
	int fds[2];

	if (!READ(at, fds))
		return false;
	buf_printf(out, "[%d, %d]", fds[0], fds[1]);
	return true;
}

static bool put_open_how(struct buf *out, struct pointee at)
{
	struct {
		uint64_t flags, mode, resolve;
	} how;

	if (!READ(at, how))
		return false;
	buf_printf(out, "{flags=");
	put_constant(out, SET_OPEN, (uint32_t)how.flags);
	buf_printf(out, ", mode=%#03" PRIo64 ", resolve=%#" PRIx64 "}", how.mode, how.resolve);
	return true;
}

static bool put_time(struct buf *out, struct pointee at)
{
	struct timespec time;

	if (!READ(at, time))
		return false;
	buf_printf(out, "{tv_sec=%ld, tv_nsec=%ld}", time.tv_sec, time.tv_nsec);
	return true;
}

static void put_amount(struct buf *out, const char *lead, uint64_t amount)
{
	if (amount == RLIM_INFINITY)
		buf_printf(out, "%sRLIM64_INFINITY", lead);
	else if (amount > 1024 && amount % 1024 == 0)
		buf_printf(out, "%s%" PRIu64 "*1024", lead, amount / 1024);
	else
		buf_printf(out, "%s%" PRIu64, lead, amount);
}

static bool put_limit(struct buf *out, struct pointee at)
{
	struct rlimit limit;

	if (!READ(at, limit))
		return false;
	put_amount(out, "{rlim_cur=", limit.rlim_cur);
	put_amount(out, ", rlim_max=", limit.rlim_max);
	buf_printf(out, "}");
	return true;
}

static void put_signal_set(struct buf *out, uint64_t set)
{
	const bool inverted = __builtin_popcountll(set) >= SIGNAL_COUNT * 2 / 3;

	buf_printf(out, "%s[", inverted ? "~" : "");
	for (set = inverted ? ~set : set; set; set &= set - 1) {
		autobuf struct buf name = { 0 };

		put_signal(&name, __builtin_ctzll(set) + 1);
		buf_printf(out, "%s%s", name.data + strlen("SIG"), set & (set - 1) ? " " : "");
	}
	buf_printf(out, "]");
}

static bool put_signals(struct buf *out, struct pointee at)
{
	uint64_t set;

	if (!READ(at, set))
		return false;
	put_signal_set(out, set);
	return true;
}

static bool put_action(struct buf *out, struct pointee at)
{
	struct {
		uint64_t handler, flags, restorer, mask;
	} action;

	if (!READ(at, action))
		return false;
	buf_printf(out, "{sa_handler=");
	if (action.handler > (uintptr_t)SIG_IGN)
		put_address(out, action.handler);
	else
		buf_printf(out, "%s", action.handler ? "SIG_IGN" : "SIG_DFL");
	buf_printf(out, ", sa_mask=");
	put_signal_set(out, action.mask);
	buf_printf(out, ", sa_flags=");
	put_constant(out, SET_SIGNAL_ACTION, (uint32_t)action.flags);
	if (action.restorer)
		buf_printf(out, ", sa_restorer=%#" PRIx64, action.restorer);
	buf_printf(out, "}");
	return true;
}

static void put_file_mode(struct buf *out, const char *lead, mode_t mode)
{
	buf_printf(out, "%s", lead);
	put_constant(out, SET_FILE_TYPE, mode & S_IFMT);
	buf_printf(out, "%s%s%s|%#03o", mode & S_ISUID ? "|S_ISUID" : "",
		   mode & S_ISGID ? "|S_ISGID" : "", mode & S_ISVTX ? "|S_ISVTX" : "",
		   mode & ACCESSPERMS);
}

static bool put_stat(struct buf *out, struct pointee at)
{
	struct stat st;

	if (!READ(at, st))
		return false;
	put_file_mode(out, "{st_mode=", st.st_mode);
	if (S_ISCHR(st.st_mode) || S_ISBLK(st.st_mode))
		buf_printf(out, ", st_rdev=makedev(%#x, %#x), ...}", major(st.st_rdev),
			   minor(st.st_rdev));
	else
		buf_printf(out, ", st_size=%jd, ...}", (intmax_t)st.st_size);
	return true;
}

static bool put_statx(struct buf *out, struct pointee at)
{
	struct statx st;

	if (!READ(at, st))
		return false;
	put_file_mode(out, "{stx_mode=", st.stx_mode);
	buf_printf(out, ", stx_size=%ju, ...}", (uintmax_t)st.stx_size);
	return true;
}

static bool put_status(struct buf *out, struct pointee at)
{
	int status;

	if (at.result == 0 || !READ(at, status))
		return false;
	if (WIFEXITED(status)) {
		buf_printf(out, "[{WIFEXITED(s) && WEXITSTATUS(s) == %d", WEXITSTATUS(status));
	} else if (WIFCONTINUED(status)) {
		buf_printf(out, "[{WIFCONTINUED(s)");
	} else {
		buf_printf(out, "%s",
			   WIFSTOPPED(status) ? "[{WIFSTOPPED(s) && WSTOPSIG(s) == "
					      : "[{WIFSIGNALED(s) && WTERMSIG(s) == ");
		put_signal(out, WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status));
	}
	buf_printf(out, "}]");
	return true;
}

void put_pointee(struct buf *out, enum argument kind, struct pointee at)
{
	static printer *const printers[ARG_ACTION_OUT + 1] = {
		[ARG_PATH] = put_path,
		[ARG_PATH_OUT] = put_found_path,
		[ARG_WORDS] = put_words,
		[ARG_VARIABLES] = put_variables,
		[ARG_DATA] = put_data,
		[ARG_DATA_OUT] = put_data,
		[ARG_VECTOR] = put_vector,
		[ARG_VECTOR_OUT] = put_vector,
		[ARG_MESSAGE] = put_message,
		[ARG_MESSAGE_OUT] = put_message,
		[ARG_ADDRESS] = put_socket_address,
		[ARG_ADDRESS_OUT] = put_found_address,
		[ARG_OPTION_VALUE] = put_option_value,
		[ARG_OPEN_HOW] = put_open_how,
		[ARG_POLLS] = put_polls,
		[ARG_TIME] = put_time,
		[ARG_TIME_OUT] = put_time,
		[ARG_LIMIT] = put_limit,
		[ARG_LIMIT_OUT] = put_limit,
		[ARG_SIGNALS] = put_signals,
		[ARG_SIGNALS_OUT] = put_signals,
		[ARG_ACTION] = put_action,
		[ARG_ACTION_OUT] = put_action,
		[ARG_INT_OUT] = put_int,
		[ARG_PAIR_OUT] = put_pair,
		[ARG_STAT_OUT] = put_stat,
		[ARG_STATX_OUT] = put_statx,
		[ARG_STATUS_OUT] = put_status,
	};

	if (!at.address || !printers[kind] || !printers[kind](out, at))
		put_address(out, at.address);
}
