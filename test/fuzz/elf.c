/* Whatever the ELF parser accepts, the stub can map without touching itself. */
#include "platform/x86_64/arch.h"
#include "sentry/binary.h"
#include "test/fuzz/fuzz.h"

#include <sys/mman.h>

static void check_image(const struct stub_image *image)
{
	REQUIRE(image->segment_count > 0 && image->segment_count <= STUB_MAX_SEGMENTS);
	REQUIRE(image->start < image->end &&
		image->end <= ALIGN_UP(GUEST_ADDRESS_END, GUEST_PAGE_SIZE));
	REQUIRE(image->relocatable || image->start >= STUB_END);
	REQUIRE(__builtin_popcountll(image->alignment) == 1);
	for (size_t i = 0; i < image->segment_count; i++) {
		const struct stub_segment *segment = &image->segments[i];

		REQUIRE(segment->address >= image->start && segment->address < image->end);
		REQUIRE(segment->memory_size <= image->end - segment->address);
		REQUIRE(segment->file_size <= segment->memory_size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	autoclose int fd = memfd_create("program", MFD_CLOEXEC);
	struct stub_image image;
	struct elf_extras extras;

	REQUIRE(fd >= 0 && write_all(fd, data, size) == 0);
	memset(&extras.interpreter, 'x', sizeof(extras.interpreter));
	if (elf_parse(fd, &image, &extras) < 0)
		return 0;
	check_image(&image);
	REQUIRE(memchr(extras.interpreter, '\0', sizeof(extras.interpreter)));
	return 0;
}
