/* Which of the call sites in site_samples.S are found in this very program. */
#include "platform/x86_64/sites/search.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <fcntl.h>

#define SAMPLE(name)                                \
	({                                          \
		extern const uint8_t site_##name[]; \
		site_##name;                        \
	})

static struct site sites[SITES_MAX];
static size_t count;

static void search_self(void)
{
	autobuf struct buf file = { 0 };
	autoclose int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	cr_assert(buf_read_all(&file, fd, 1 << 30) == 0);
	count = search_sites(file.data, file.length, sites);
}

TestSuite(sites, .init = search_self);

/* The length of the site in a sample's first bytes, or 0. Code's offset is its address here. */
static size_t site_in(const uint8_t *sample)
{
	const uint8_t *end = memchr(sample, 0xc3, SITE_MAX_CODE);
	Dl_info program;

	cr_assert(end && dladdr(sample, &program));
	for (size_t i = 0; i < count; i++) {
		const uint8_t *at = (const uint8_t *)program.dli_fbase + sites[i].offset;

		if (at >= sample && at < end)
			return sites[i].length;
	}
	return 0;
}

Test(sites, safe_ones_are_found)
{
	cr_expect_eq(site_in(SAMPLE(plain)), 7);
	cr_expect_eq(site_in(SAMPLE(with_moves)), 10);
	cr_expect_eq(site_in(SAMPLE(wrapper)), 10);
}

Test(sites, the_rest_are_left_alone)
{
	cr_expect_eq(site_in(SAMPLE(of_another_call)), 0);
	cr_expect_eq(site_in(SAMPLE(within_a_constant)), 0);
	cr_expect_eq(site_in(SAMPLE(after_a_relative_load)), 0);
	cr_expect_eq(site_in(SAMPLE(after_a_load)), 0);
	cr_expect_eq(site_in(SAMPLE(that_allows_cancellation)), 0);
	cr_expect_eq(site_in(SAMPLE(that_tests_for_cancellation)), 0);
	cr_expect_eq(site_in(SAMPLE(without_room)), 0);
	cr_expect_eq(site_in(SAMPLE(without_a_table)), 0);
}

Test(sites, a_trampoline_out_of_reach_is_refused)
{
	const struct site site = { .run = 5,
				   .length = 7,
				   .code = { 0xb8, 4, 0, 0, 0, 0x0f, 0x05 } };
	autobuf struct buf page = { 0 };
	struct site_edit edits[SITE_EDITS];

	cr_expect(!site_link(&site, 1ULL << 32, &page, 1ULL << 31, edits) && page.length == 0);
	cr_expect(site_link(&site, 0x2000, &page, 0x1000, edits));
	cr_expect_arr_eq(edits[0].bytes, "\xe9\xfb\xef\xff\xff", SITE_JUMP_SIZE);
}
