/* The reader of archives. Whatever it yields is in range, and a refusal has its reason. */
#include "test/fuzz/fuzz.h"
#include "tools/archive/unpack.h"

#include <sys/mman.h>

/* A small input can unpack to a great deal. */
#define MAX_STEPS 200

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autoclose int fd = memfd_create("archive", MFD_CLOEXEC);

	REQUIRE(write_all(fd, data, size) == 0 && lseek(fd, 0, SEEK_SET) == 0);

	autosource struct change_source *source = changes_from_archive(fd, "input");
	autobuf struct buf why = { 0 };
	struct change change;
	struct stretch stretch;
	int result = 0, steps = 0;

	while (result >= 0 && steps++ < MAX_STEPS &&
	       (result = source->next(source, &change, &why)) > 0) {
		REQUIRE(!change_fault(&change));
		for (uint64_t end = 0;
		     steps++ < MAX_STEPS && (result = source->read(source, &stretch, &why)) > 0;) {
			REQUIRE(stretch.offset >= end);
			end = stretch.offset + stretch.length;
			REQUIRE(end <= change.size);
		}
	}
	REQUIRE((result < 0) == (why.length > 0));
	return 0;
}
