/* The frames of runsbx-inside, from the decoders to the JSON that is made of them. */
#include "test/fuzz/fuzz.h"
#include "tools/agent/files.h"
#include "tools/agent/process.h"
#include "tools/serve/envd/proto.h"

/* Whatever a guest has put in it, it can be written, and read again. */
static void check_json(json_t *value)
{
	autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
	json_t *again = json_loads(text, JSON_DECODE_ANY, NULL);

	REQUIRE(json_equal(value, again));
	json_decref(again);
	json_decref(value);
}

static void check_entry(const struct agent_entry *entry)
{
	struct tm utc;

	REQUIRE(entry->path[0] == '/' && (streq(entry->path, "/") || !strchr(entry->name, '/')));
	REQUIRE(gmtime_r(&entry->modified.tv_sec, &utc) && utc.tm_year + 1900 <= 9999);
	check_json(json_of_name(entry->path));
	check_json(json_of_pairs(entry->metadata));
}

static void check_frame(const struct wire_frame *frame)
{
	struct agent_entry entry;
	struct agent_change change;
	struct agent_event event;
	struct agent_process_info info;

	if (agent_decode_entry(frame->body, &entry) == 0)
		check_entry(&entry);
	if (agent_decode_change(frame->body, &change) == 0 && change.has_entry)
		check_entry(&change.entry);
	if (agent_decode_event(frame, &event) == 0)
		REQUIRE((event.type == WIRE_EXITED) == (event.size == 0));
	if (agent_decode_process(frame->body, &info) < 0)
		return;
	check_json(json_of_pairs(info.env));
	do
		check_json(json_of_name(reader_string(&info.words)));
	while (info.words.left > 0 && !info.words.failed);
	REQUIRE(reader_finish(&info.words) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire_inbox inbox = { 0 };
	struct wire_frame frame = { WIRE_EXITED, reader_of(data, size) };
	autobuf struct buf bytes = { 0 };

	check_frame(&frame);
	buf_append(&inbox.data, data, size);
	while (wire_take(&inbox, &frame) == 0)
		check_frame(&frame);
	REQUIRE(inbox.taken <= size);
	(void)decode_base64(inbox.data.data, &bytes);
	REQUIRE(bytes.length <= size);
	buf_free(&inbox.data);
	return 0;
}
