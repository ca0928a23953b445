#include "sentry/confine.h"

#include "platform/landlock.h"
#include "platform/x86_64/syscall_nr.h"
#include "sentry/filter.h"
#include "sentry/sandbox.h"

#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static int keep_file_capabilities(bool writes_shares)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };
	uint32_t keep = CAP_TO_MASK(CAP_DAC_READ_SEARCH);

	if (syscall(__NR_capget, &header, data) < 0)
		return last_error();
	/* Containers' root has only the wider of the two. */
	if (writes_shares || !(data[0].effective & keep))
		keep |= CAP_TO_MASK(CAP_DAC_OVERRIDE);
	if (writes_shares)
		keep |= CAP_TO_MASK(CAP_FOWNER);
	keep &= data[0].effective;
	data[0] = (struct __user_cap_data_struct){ .effective = keep, .permitted = keep };
	data[1] = (struct __user_cap_data_struct){ 0 };
	return (int)check_long(syscall(__NR_capset, &header, data));
}

void confine_files(const int *shares, size_t share_count, const int *streams, size_t stream_count)
{
	static const char *const devices[] = {
		"/dev/null",    "/dev/zero", "/dev/full", "/dev/random",
		"/dev/urandom", "/dev/ptmx", "/dev/pts",  NULL,
	};
	const struct writable writable = { devices, shares, share_count, streams, stream_count };
	int err = keep_file_capabilities(share_count > 0);

	if (err == 0)
		err = check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	if (err == 0)
		err = landlock_limit_writes(&writable);
	if (err < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "the sentry cannot drop its privileges (%s); allow capset and prctl",
			     strerror(-err));
}

void confine_calls(void)
{
	struct sock_fprog filter = filter_for_sentry();

	if (syscall(__NR_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) < 0)
		sandbox_fail(EXIT_RUNSBX_FAILED,
			     "this host refuses the sentry's seccomp filter (%s); allow seccomp",
			     strerror(errno));
}
