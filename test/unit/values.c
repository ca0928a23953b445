#include <criterion/criterion.h>

#include "tools/runsbx/values.h"

Test(values, durations)
{
	static const struct {
		const char *text;
		int64_t ms;
	} cases[] = {
		{ "90", 90000 },     { "500ms", 500 },  { "1.5s", 1500 },
		{ "10m", 600000 },   { "2h", 7200000 }, { ".1", 100 },
		{ "0.25H", 900000 }, { "0", 0 },        { "1.0000000000001", 1000 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int64_t ns = -1;

		cr_expect_eq(parse_duration(cases[i].text, &ns), 0, "%s", cases[i].text);
		cr_expect_eq(ns, cases[i].ms * NS_PER_MS, "%s", cases[i].text);
	}
}

Test(values, bad_durations)
{
	static const char *const cases[] = { "",    "s",    "-1",  "+1",  "1.",    "1,5",
					     "1e3", "0x10", "inf", "1 s", "1m30s", "1.2.3" };
	int64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect_eq(parse_duration(cases[i], &ns), -EINVAL, "%s", cases[i]);
	cr_expect_eq(parse_duration("9999999h", &ns), -ERANGE);
	cr_expect_eq(parse_duration("18446744073709551617", &ns), -ERANGE);
}

Test(values, sizes)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "4096", 4096 },
		{ "7B", 7 },
		{ "1k", 1024 },
		{ "512M", 512 << 20 },
		{ "512MB", 512 << 20 },
		{ "512Mi", 512 << 20 },
		{ "512MiB", 512 << 20 },
		{ "1.5g", 1536 << 20 },
		{ "3T", UINT64_C(3) << 40 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t bytes = 0;

		cr_expect_eq(parse_size(cases[i].text, &bytes), 0, "%s", cases[i].text);
		cr_expect_eq(bytes, cases[i].bytes, "%s", cases[i].text);
	}
}

Test(values, bad_sizes)
{
	static const char *const cases[] = { "", "M", "-1M", "1.5", "1X", "1MM", "1iB", "1MBs" };
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		cr_expect_eq(parse_size(cases[i], &bytes), -EINVAL, "%s", cases[i]);
	cr_expect_eq(parse_size("16777216T", &bytes), -ERANGE);
}

Test(values, booleans)
{
	bool value = false;

	cr_expect(parse_bool("True", &value) == 0 && value);
	cr_expect(parse_bool("false", &value) == 0 && !value);
	cr_expect(parse_bool("1", &value) == 0 && value);
	cr_expect_eq(parse_bool("", &value), -EINVAL);
	cr_expect_eq(parse_bool("falsy", &value), -EINVAL);
}

Test(values, edit_distance)
{
	cr_expect_eq(edit_distance("TIMEOUT", "timeout"), 0);
	cr_expect_eq(edit_distance("timeuot", "timeout"), 1);
	cr_expect_eq(edit_distance("readonly", "read-only"), 1);
	cr_expect_eq(edit_distance("kitten", "sitting"), 3);
	cr_expect_eq(edit_distance("", "env"), 3);
}
