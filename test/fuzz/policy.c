/* Policies and env files, from their bytes on. */
#include "test/fuzz/fuzz.h"
#include "tools/runsbx/envfile.h"
#include "tools/runsbx/policy_file.h"
#include "tools/runsbx/textfile.h"

#define autooptions __attribute__((cleanup(options_free)))

static void require_round_trip(const char *value)
{
	autooptions struct options options = { 0 };
	autobuf struct buf line = { 0 }, text = { 0 }, why = { 0 };

	policy_append(&line, "hide", value);
	REQUIRE(textfile_decode("f", line.data, line.length, &text, &why) == 0);
	REQUIRE(policy_parse(&options, "f", text.data, &why) == 0);
	REQUIRE(options.hidden.count == 1 && streq(options.hidden.items[0], value));
}

static void read_as_policy(const char *text)
{
	autooptions struct options options = { 0 };
	autobuf struct buf why = { 0 };

	/* It would open whatever file the input names. */
	if (strcasestr(text, "policy"))
		return;
	if (policy_parse(&options, "f", text, &why) < 0)
		REQUIRE(skip_prefix(why.data, "f:"));
	for (size_t i = 0; i < options.secret.secrets.count; i++) {
		const char *secret = options.secret.secrets.items[i];

		REQUIRE(!skip_prefix(secret + strcspn(secret, "="), "=cmd:"));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autolist struct strlist entries = { 0 };
	autobuf struct buf text = { 0 }, why = { 0 };

	if (textfile_decode("f", data, size, &text, &why) < 0)
		return 0;
	read_as_policy(text.data);
	if (envfile_parse("f", text.data, &entries, &why) < 0)
		REQUIRE(skip_prefix(why.data, "f:"));
	if (text.length > 0)
		require_round_trip(text.data);
	return 0;
}
