#include "sentry/binary.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char head[BINARY_HEAD_SIZE] = { 0 };
	struct shebang line;

	memcpy(head, data, MIN(size, sizeof(head)));
	if (shebang_parse(head, &line) < 0)
		return 0;

	size_t length = strlen(line.interpreter);
	const char *name = head + 2 + strspn(head + 2, " \t");
	REQUIRE(length > 0 && !strpbrk(line.interpreter, " \t\n"));
	/* A name that was cut short would run another program. */
	REQUIRE(memcmp(name, line.interpreter, length) == 0 && strchr(" \t\n", name[length]));
	REQUIRE(line.has_argument == (line.argument[0] != '\0') && !strchr(line.argument, '\n'));
	return 0;
}
