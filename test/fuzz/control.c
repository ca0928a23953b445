/* The control protocol's decoders. What one accepts can be encoded, and decoded again. */
#include "sentry/control.h"

#include "test/fuzz/fuzz.h"

#define ROUND_TRIP(kind, type, release)                                  \
	static void try_##kind(const struct buf *payload)                \
	{                                                                \
		autobuf struct buf first = { 0 };                        \
		autobuf struct buf second = { 0 };                       \
		type value;                                              \
                                                                         \
		if (control_decode_##kind(payload, &value) < 0)          \
			return;                                          \
		control_encode_##kind(&first, &value);                   \
		release(&value);                                         \
		REQUIRE(control_decode_##kind(&first, &value) == 0);     \
		control_encode_##kind(&second, &value);                  \
		release(&value);                                         \
		REQUIRE(first.length == second.length &&                 \
			!memcmp(first.data, second.data, first.length)); \
	}

ROUND_TRIP(config, struct sandbox_config, sandbox_config_free)
ROUND_TRIP(command, struct command_spec, command_spec_free)
ROUND_TRIP(verdict, struct verdict, (void))
ROUND_TRIP(signal, struct signal_request, (void))
ROUND_TRIP(report, struct command_report, (void))
ROUND_TRIP(failure, struct command_failure, (void))
ROUND_TRIP(ending, struct sandbox_ending, (void))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* libFuzzer's own bytes, so that a read past them is seen. */
	const struct buf payload = { .data = (char *)data, .length = size };

	try_config(&payload);
	try_command(&payload);
	try_verdict(&payload);
	try_signal(&payload);
	try_report(&payload);
	try_failure(&payload);
	try_ending(&payload);
	return 0;
}
