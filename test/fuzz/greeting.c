/* The first byte says how to cut up the rest, which must make no difference. */
#include "net/relay/greeting.h"
#include "test/fuzz/fuzz.h"

static bool saw_other_site;

static bool admits(struct greeting *greeting, const char *host, size_t length)
{
	const bool ours = length == strlen("a.test") && memcmp(host, "a.test", length) == 0;

	saw_other_site |= !ours;
	return ours;
}

static bool accepts(const uint8_t *data, size_t size, size_t step)
{
	struct greeting greeting = { .admits = admits };
	bool accepted = true;

	saw_other_site = false;
	for (size_t at = 0; at < size; at += step) {
		const bool still = greeting_feed(&greeting, data + at, MIN(step, size - at));

		REQUIRE(!still || (accepted && !saw_other_site));
		accepted = still;
	}
	REQUIRE(!greeting_end(&greeting) || accepted);
	greeting_free(&greeting);
	return accepted;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2)
		return 0;

	const bool whole = accepts(data + 1, size - 1, size), named_other = saw_other_site;
	const bool cut = accepts(data + 1, size - 1, data[0] + 1);

	/* The HTTP parser is stricter with a value that is cut, so only a name must agree. */
	REQUIRE(!(named_other && cut) && !(saw_other_site && whole));
	return 0;
}
