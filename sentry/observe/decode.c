#include "sentry/observe/decode.h"

#include "platform/wait.h"
#include "sentry/observe/arguments.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/socket.h>

#define MAX_ERRNO 4095
#define KERNEL_SIGRTMIN 32
#define ARGUMENT_COUNT 6

struct signature {
	uint8_t result, arguments[ARGUMENT_COUNT];
};

#define YIELDS(name, result, ...) [__NR_##name] = { result, { __VA_ARGS__ } },
#define CALL(name, ...) [__NR_##name] = { ARG_LONG, { __VA_ARGS__ } },

static const struct signature signatures[SYSCALL_COUNT] = {
#include "sentry/observe/signatures.def"
};

static const struct signature *signature_of(int nr)
{
	static const struct signature unknown = {
		ARG_LONG, { ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX, ARG_HEX }
	};

	return nr >= 0 && nr < SYSCALL_COUNT && signatures[nr].result ? &signatures[nr] : &unknown;
}

void put_quoted(struct buf *out, const char *bytes, size_t size)
{
	static const char special[] = "\"\\\t\n\v\f\r", letters[] = "\"\\tnvfr";

	buf_append(out, "\"", 1);
	for (size_t i = 0; i < size; i++) {
		const char *known = bytes[i] ? strchr(special, bytes[i]) : NULL;
		const bool digit_follows =
			i + 1 < size && bytes[i + 1] >= '0' && bytes[i + 1] <= '7';

		if (known)
			buf_printf(out, "\\%c", letters[known - special]);
		else if (bytes[i] >= ' ' && bytes[i] <= '~')
			buf_append(out, bytes + i, 1);
		else
			buf_printf(out, "\\%0*o", digit_follows ? 3 : 1, (unsigned char)bytes[i]);
	}
	buf_append(out, "\"", 1);
}

void put_text(struct buf *out, const char *text, size_t most)
{
	const size_t length = strnlen(text, most + 1);

	put_quoted(out, text, MIN(length, most));
	if (length > most)
		buf_printf(out, "...");
}

void put_signal(struct buf *out, int signal)
{
	const char *name = signal == SIGIO ? "IO" : sigabbrev_np(signal);

	if (name)
		buf_printf(out, "SIG%s", name);
	else if (signal == KERNEL_SIGRTMIN)
		buf_printf(out, "SIGRTMIN");
	else if (signal > KERNEL_SIGRTMIN && signal < NSIG)
		buf_printf(out, "SIGRT_%d", signal - KERNEL_SIGRTMIN);
	else
		buf_printf(out, "%d", signal);
}

void put_signal_code(struct buf *out, const siginfo_t *info)
{
	/* clang-format off */
#define CODE(signal, code) { signal, code, #code }
	static const struct {
		int signal, code;
		char name[16];
	} codes[] = {
		CODE(0, SI_USER), CODE(0, SI_KERNEL), CODE(0, SI_QUEUE), CODE(0, SI_TIMER),
		CODE(0, SI_TKILL), CODE(SIGSEGV, SEGV_MAPERR), CODE(SIGSEGV, SEGV_ACCERR),
		CODE(SIGBUS, BUS_ADRALN), CODE(SIGBUS, BUS_ADRERR), CODE(SIGILL, ILL_ILLOPN),
		CODE(SIGFPE, FPE_INTDIV), CODE(SIGFPE, FPE_FLTDIV), CODE(SIGFPE, FPE_FLTINV),
		CODE(SIGTRAP, TRAP_BRKPT), CODE(SIGTRAP, TRAP_TRACE), CODE(SIGCHLD, CLD_EXITED),
		CODE(SIGCHLD, CLD_KILLED), CODE(SIGCHLD, CLD_DUMPED), CODE(SIGCHLD, CLD_TRAPPED),
		CODE(SIGCHLD, CLD_STOPPED), CODE(SIGCHLD, CLD_CONTINUED),
	};
	/* clang-format on */

	for (size_t i = 0; i < ARRAY_SIZE(codes); i++) {
		if (codes[i].code == info->si_code &&
		    (!codes[i].signal || codes[i].signal == info->si_signo)) {
			buf_printf(out, "%s", codes[i].name);
			return;
		}
	}
	buf_printf(out, "%d", info->si_code);
}

void put_siginfo(struct buf *out, const siginfo_t *info)
{
	const int signal = info->si_signo, code = info->si_code;

	buf_printf(out, "{si_signo=");
	put_signal(out, signal);
	buf_printf(out, ", si_code=");
	put_signal_code(out, info);
	if (code == SI_USER || code == SI_TKILL || code == SI_QUEUE || signal == SIGCHLD)
		buf_printf(out, ", si_pid=%d, si_uid=%u", info->si_pid, info->si_uid);
	if (code > SI_USER && signal == SIGCHLD) {
		buf_printf(out, ", si_status=");
		if (code == CLD_EXITED)
			buf_printf(out, "%d", info->si_status);
		else
			put_signal(out, info->si_status);
	} else if (code > SI_USER && (signal == SIGSEGV || signal == SIGBUS || signal == SIGILL ||
				      signal == SIGFPE)) {
		buf_printf(out, ", si_addr=");
		put_address(out, (uintptr_t)info->si_addr);
	}
	buf_printf(out, "}");
}

/* What an argument is, given those before it. */
static unsigned int resolve(const struct syscall *call, size_t index)
{
	const unsigned int kind = signature_of(call->nr)->arguments[index];
	const int first = (int)call->arg[0], previous = (int)call->arg[index ? index - 1 : 0];

	switch (kind) {
	case ARG_CREATE_MODE:
		return previous & O_CREAT || (previous & O_TMPFILE) == O_TMPFILE ? ARG_MODE
										 : ARG_END;
	case ARG_FCNTL_VALUE:
		if (previous == F_GETFD || previous == F_GETFL)
			return ARG_END;
		if (previous == F_DUPFD || previous == F_DUPFD_CLOEXEC)
			return ARG_INT;
		return previous == F_SETFL ? SET_OPEN : ARG_HEX;
	case ARG_PROTOCOL:
		return first == AF_INET || first == AF_INET6 ? SET_PROTOCOL : ARG_INT;
	case ARG_OPTION:
		return previous == SOL_SOCKET ? SET_SOCKET_OPTION : ARG_INT;
	default:
		return kind;
	}
}

static void put_scalar(struct buf *out, unsigned int kind, uint64_t value)
{
	if (kind < SET_LIMIT)
		put_constant(out, kind, (uint32_t)value);
	else if (kind == ARG_FOLDER && (int)value == AT_FDCWD)
		buf_printf(out, "AT_FDCWD");
	else if (kind == ARG_FOLDER || kind == ARG_INT)
		buf_printf(out, "%d", (int)value);
	else if (kind == ARG_UNSIGNED || kind == ARG_SIZE)
		buf_printf(out, "%" PRIu64, kind == ARG_SIZE ? value : (uint32_t)value);
	else if (kind == ARG_LONG)
		buf_printf(out, "%" PRId64, (int64_t)value);
	else if (kind == ARG_MODE)
		buf_printf(out, "%#03o", (uint16_t)value);
	else if (kind == ARG_SIGNAL)
		put_signal(out, (int)value);
	else
		buf_printf(out, "%#" PRIx64, kind == ARG_BITS ? (uint32_t)value : value);
}

static bool is_error(long result)
{
	return result < 0 && result >= -MAX_ERRNO;
}

static void put_argument(struct buf *out, pid_t tid, const struct syscall *call, size_t index,
			 const long *result)
{
	const unsigned int kind = resolve(call, index);
	const bool unfilled = kind >= ARG_PATH_OUT && (!result || is_error(*result));

	if (kind < ARG_POINTER)
		put_scalar(out, kind, call->arg[index]);
	else
		put_pointee(out, unfilled ? ARG_POINTER : kind,
			    (struct pointee){ tid, call->arg[index],
					      index + 1 < ARGUMENT_COUNT ? call->arg[index + 1] : 0,
					      kind >= ARG_PATH_OUT && result ? (uint64_t)*result
									     : UINT64_MAX });
}

static bool has_argument(const struct syscall *call, size_t index)
{
	return index < ARGUMENT_COUNT && resolve(call, index) != ARG_END;
}

static size_t put_arguments(struct buf *out, pid_t tid, const struct syscall *call, size_t index,
			    const long *result, bool at_entry)
{
	for (; has_argument(call, index); index++) {
		const unsigned int kind = resolve(call, index);

		if (at_entry && kind >= ARG_PATH_OUT)
			break;
		if (kind == ARG_UNUSED)
			continue;
		put_argument(out, tid, call, index, result);
		if (has_argument(call, index + 1))
			buf_printf(out, ", ");
	}
	return index;
}

size_t decode_entry(struct buf *out, pid_t tid, const struct syscall *call)
{
	return put_arguments(out, tid, call, 0, NULL, true);
}

void decode_return(struct buf *out, pid_t tid, const struct syscall *call, size_t next,
		   const long *result)
{
	put_arguments(out, tid, call, next, result, false);
}

static const char *describe_restart(long result)
{
	switch (-result) {
	case ERESTARTSYS:
		return "ERESTARTSYS (To be restarted if SA_RESTART is set)";
	case ERESTARTNOINTR:
		return "ERESTARTNOINTR (To be restarted)";
	case ERESTARTNOHAND:
		return "ERESTARTNOHAND (To be restarted if no handler)";
	case ERESTART_RESTARTBLOCK:
		return "ERESTART_RESTARTBLOCK (Interrupted by signal)";
	default:
		return NULL;
	}
}

void decode_result(struct buf *out, const struct syscall *call, const long *result)
{
	if (!result)
		buf_printf(out, "?");
	else if (!is_error(*result))
		put_scalar(out, signature_of(call->nr)->result, (uint64_t)*result);
	else if (describe_restart(*result))
		buf_printf(out, "? %s", describe_restart(*result));
	else if (strerrorname_np((int)-*result))
		buf_printf(out, "-1 %s (%s)", strerrorname_np((int)-*result),
			   strerrordesc_np((int)-*result));
	else
		buf_printf(out, "-1 (errno %ld)", -*result);
}
