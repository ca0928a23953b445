#include "sentry/pids.h"

#include "sentry/clocks.h"

#include <criterion/criterion.h>

Test(pids, alias_hides_both_numbers)
{
	pids_alias(10, 20);
	cr_assert_eq(pid_to_guest(10), 20);
	cr_assert_eq(pid_to_host(20), 10);
	cr_assert_geq(pid_to_host(10), HOST_PID_LIMIT);
	cr_assert_eq(pid_to_guest(20), 0);
	for (const pid_t *other = (pid_t[]){ 30, -1, -10, -20, 0 }; *other; other++)
		cr_assert(pid_to_guest(*other) == *other && pid_to_host(*other) == *other);
}

Test(pids, alias_replaces_earlier_ties)
{
	pids_alias(10, 20);
	pids_alias(11, 21);
	pids_alias(10, 21);
	cr_assert(pid_to_guest(10) == 21 && pid_to_guest(11) == 11 && pid_to_host(20) == 20);
	pids_alias(21, 10);
	cr_assert(pid_to_guest(10) == 21 && pid_to_guest(21) == 10);
	pids_alias(10, 10);
	cr_assert_eq(alias_count(), 0);
}

Test(pids, newborn_keeps_its_id_unless_that_is_taken)
{
	pids_alias(10, 20);
	pids_alias(11, HOST_PID_LIMIT + 1);
	pids_note_birth(30);
	cr_assert_eq(pid_to_guest(30), 30);

	pids_note_birth(20);
	cr_assert_gt(pid_to_guest(20), HOST_PID_LIMIT + 1);
	cr_assert_eq(pid_to_host(pid_to_guest(20)), 20);
	cr_assert_eq(pid_to_host(20), 10);

	/* The host uses an id again. */
	pids_note_birth(10);
	cr_assert_eq(pid_to_guest(10), 10);
	cr_assert_geq(pid_to_host(20), HOST_PID_LIMIT);
}

Test(pids, unused_alias_goes_after_a_while)
{
	pids_alias(getpid(), HOST_PID_LIMIT + 1);
	pids_alias(getpid() + 1, HOST_PID_LIMIT + 2);
	pids_sweep();
	pids_sweep();
	cr_assert_eq(alias_count(), 2);
	pids_sweep();
	cr_assert_eq(alias_count(), 1);
	cr_assert_eq(pid_to_guest(getpid()), HOST_PID_LIMIT + 1);
}

static void assert_deadline(struct timespec given, int64_t shift, struct timespec expected)
{
	cr_assert_eq(time_compare(clocks_to_host(given, shift), expected), 0);
}

Test(clocks, deadline_keeps_its_meaning)
{
	const struct timespec never = { INT64_MAX, 0 }, invalid = { -1, 0 }, disarming = { 0 };

	assert_deadline((struct timespec){ 5, 1 }, NS_PER_SEC + 2,
			(struct timespec){ 3, 999999999 });
	assert_deadline((struct timespec){ 5, 999999999 }, -2, (struct timespec){ 6, 1 });
	assert_deadline((struct timespec){ 5, 0 }, 5 * NS_PER_SEC, (struct timespec){ 0, 1 });
	assert_deadline((struct timespec){ 5, 0 }, INT64_MAX, (struct timespec){ 0, 1 });
	assert_deadline(never, INT64_MIN, never);
	assert_deadline(invalid, -9 * NS_PER_SEC, invalid);
	assert_deadline(disarming, -9 * NS_PER_SEC, disarming);
}
