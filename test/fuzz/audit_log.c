/* audit show and audit policy, on any file. The seed is test/e2e/audit-v1.jsonl. */
#include <sys/mman.h>

#include "test/fuzz/fuzz.h"
#include "tools/audit/commands.h"

static void feed(int (*command)(struct reading *, struct buf *, struct buf *), const uint8_t *data,
		 size_t size)
{
	struct reading reading = { .name = "log",
				   .fd = memfd_create("log", MFD_CLOEXEC),
				   .labels = (char *[]){ NULL },
				   .expected_hash = "" };
	autobuf struct buf out = { 0 };
	autobuf struct buf why = { 0 };

	REQUIRE(pwrite(reading.fd, data, size, 0) == (ssize_t)size);
	REQUIRE(chain_init(&reading.chain, -1, "", &why) == 0);
	REQUIRE(command(&reading, &out, &why) == 0 || why.length > 0);
	for (size_t i = 0; i < out.length; i++)
		REQUIRE((unsigned char)out.data[i] >= ' ' || out.data[i] == '\n');
	reading_free(&reading);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	feed(show_log, data, size);
	feed(derive_policy, data, size);
	return 0;
}
