#include "platform/memory.h"

#include "platform/x86_64/arch.h"

#include <sys/uio.h>

/* Most paths are short, and a read costs by the byte. */
#define FIRST_STRING_CHUNK 256

int guest_read(pid_t tid, guest_addr from, void *to, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)from, size };

	if (size && process_vm_readv(tid, &local, 1, &remote, 1, 0) != (ssize_t)size)
		return -EFAULT;
	return 0;
}

int guest_write(pid_t tid, guest_addr to, const void *from, size_t size)
{
	struct iovec local = { (void *)from, size }, remote = { (void *)to, size };

	if (size && process_vm_writev(tid, &local, 1, &remote, 1, 0) != (ssize_t)size)
		return -EFAULT;
	return 0;
}

_Static_assert(sizeof(struct guest_iovec) == sizeof(struct iovec), "one is passed for the other");

int guest_gather(pid_t tid, const struct guest_iovec *parts, size_t count, void *to, size_t size)
{
	const struct iovec local = { to, size };

	if (size &&
	    process_vm_readv(tid, &local, 1, (const void *)parts, count, 0) != (ssize_t)size)
		return -EFAULT;
	return 0;
}

int guest_scatter(pid_t tid, const struct guest_iovec *parts, size_t count, const void *from,
		  size_t size)
{
	const struct iovec local = { (void *)from, size };

	if (size &&
	    process_vm_writev(tid, &local, 1, (const void *)parts, count, 0) != (ssize_t)size)
		return -EFAULT;
	return 0;
}

int guest_read_string(pid_t tid, guest_addr from, char *to, size_t size)
{
	for (size_t done = 0; done < size;) {
		/* Never past a page's end: the string may stop just before an unmapped one. */
		size_t chunk = MIN(size - done, GUEST_PAGE_SIZE - (from + done) % GUEST_PAGE_SIZE);

		if (done == 0)
			chunk = MIN(chunk, FIRST_STRING_CHUNK);
		if (guest_read(tid, from + done, to + done, chunk) < 0)
			return -EFAULT;
		const char *end = memchr(to + done, '\0', chunk);
		if (end)
			return (int)(end - to);
		done += chunk;
	}
	return -ENAMETOOLONG;
}
