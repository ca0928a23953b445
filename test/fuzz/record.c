/* Whatever a sentry sends the audit log's writer, the log gets one line of JSON or nothing. */
#include <jansson.h>

#include "test/fuzz/fuzz.h"
#include "tools/audit/chain.h"
#include "tools/audit/render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct renderer renderer = { .run = "0" };
	autobuf struct buf record = { 0 };
	autobuf struct buf body = { 0 };
	autobuf struct buf line = { 0 };
	struct chain writer, reader;
	struct seal seal;

	(void)seal_parse((const char *)data, size, &seal);
	/* The head is given, so that a short input gets somewhere. */
	buf_put_u64(&record, size);
	buf_put_u64(&record, size % 2);
	buf_put_string(&record, "open");
	buf_append(&record, data, size);
	renderer_expect_job(&renderer, 1);

	const struct origin origin = { size % 3 ? REPORTER_SENTRY : REPORTER_RUNSBX, 0 };
	const int err =
		render_record(&renderer, origin, reader_of(record.data, record.length), &body);

	renderer_free(&renderer);
	REQUIRE((err < 0) == (body.length == 0));
	if (err < 0)
		return 0;
	for (size_t i = 0; i + 1 < body.length; i++)
		REQUIRE((unsigned char)body.data[i] >= ' ');
	REQUIRE(chain_init(&writer, -1, "", &line) == 0 && chain_init(&reader, -1, "", &line) == 0);
	chain_append(&writer, body.data, body.length - 1, &line);
	REQUIRE(seal_parse(line.data, line.length - 1, &seal) == 0 && seal.seq == 1);
	REQUIRE(chain_is_continued_by(&reader, line.data, line.length - 1, &seal));

	json_auto_t *parsed = json_loadb(line.data, line.length, JSON_ALLOW_NUL, NULL);
	REQUIRE(streq(json_string_value(json_object_get(parsed, "event")) ?: "", "open"));
	return 0;
}
