#include "platform/notify.h"

#include <criterion/criterion.h>

Test(notify, replies_are_secured_before_linux_6_18)
{
	cr_assert(notify_can_lose_replies("5.19.0-46-generic"));
	cr_assert(notify_can_lose_replies("6.8.0"));
	cr_assert(notify_can_lose_replies("6.17.9"));
	cr_assert(notify_can_lose_replies("unknown"));
	cr_assert(!notify_can_lose_replies("6.18.0"));
	cr_assert(!notify_can_lose_replies("7.0"));
}
