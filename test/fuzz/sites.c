/* Whatever sites are found in a file lie within it, and read as the file does. */
#include "platform/x86_64/sites/search.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct site sites[SITES_MAX];
	size_t count = search_sites(data, size, sites);

	REQUIRE(count <= SITES_MAX);
	for (const struct site *site = sites; site < sites + count; site++) {
		REQUIRE(site_is_sound(site));
		REQUIRE(site->offset < size && site->length <= size - site->offset);
		REQUIRE(memcmp(data + site->offset, site->code, site->length) == 0);
	}
	return 0;
}
