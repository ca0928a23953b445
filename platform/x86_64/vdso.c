#include "platform/x86_64/vdso.h"

#include "platform/x86_64/arch.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/auxv.h>

#define MAX_SIZE (64u << 10)

static const struct {
	const char *name;
	uint32_t nr;
} functions[] = {
	{ "__vdso_clock_gettime", __NR_clock_gettime },
	{ "__vdso_clock_getres", __NR_clock_getres },
	{ "__vdso_gettimeofday", __NR_gettimeofday },
	{ "__vdso_time", __NR_time },
	{ "__vdso_getcpu", __NR_getcpu },
	{ "__vdso_getrandom", __NR_getrandom },
};

static const char *own_image(void)
{
	return (const char *)getauxval(AT_SYSINFO_EHDR);
}

size_t vdso_size(void)
{
	const Elf64_Ehdr *header = (const void *)own_image();

	/* The section headers come last. */
	return header ? ALIGN_UP(header->e_shoff + (size_t)header->e_shnum * header->e_shentsize,
				 GUEST_PAGE_SIZE)
		      : 0;
}

void vdso_put(struct buf *out)
{
	void *library = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);

	buf_put_u32(out, (uint32_t)vdso_size());
	buf_append(out, own_image(), vdso_size());
	for (size_t i = 0; library && i < ARRAY_SIZE(functions); i++) {
		const char *start = dlsym(library, functions[i].name);

		if (!start)
			continue;
		buf_put_u32(out, (uint32_t)(start - own_image()));
		buf_put_u32(out, functions[i].nr);
	}
	buf_put_u32(out, 0);
}

bool vdso_read(struct reader *in, struct buf *standin)
{
	const size_t size = reader_u32(in);

	in->failed |= size > MAX_SIZE || size % GUEST_PAGE_SIZE;

	const char *image = reader_bytes(in, size);
	if (in->failed)
		return false;
	buf_append(standin, image, size);
	for (uint32_t start; (start = reader_u32(in));) {
		/* mov $nr, %eax; syscall; ret. Each takes its arguments as its syscall does. */
		char code[] = "\xb8....\x0f\x05\xc3";

		reader_copy(in, code + 1, sizeof(uint32_t));
		in->failed |= start + (sizeof(code) - 1) > size;
		if (!in->failed)
			memcpy(standin->data + start, code, sizeof(code) - 1);
	}
	return size == vdso_size() && (!size || memcmp(image, own_image(), size) == 0);
}
