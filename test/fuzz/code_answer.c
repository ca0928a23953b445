/* What a context sends back, in pieces of any size. Every event must be fit to pass on. */
#include "tools/agent/code_answer.h"

#include "test/fuzz/fuzz.h"

struct tally {
	int main_results, errors;
};

static void check_event(json_t *event, struct tally *tally)
{
	autofree char *line = json_dumps(event, JSON_COMPACT | JSON_ENSURE_ASCII);
	json_t *read_back = line ? json_loads(line, JSON_ALLOW_NUL, NULL) : NULL;

	tally->main_results += json_is_true(json_object_get(event, "is_main_result"));
	tally->errors += code_event_is(event, "error");
	REQUIRE(read_back && !strchr(line, '\n'));
	REQUIRE(tally->main_results <= 1 && tally->errors <= 1);
	if (code_event_is(event, "stdout") || code_event_is(event, "stderr"))
		REQUIRE(json_string_length(json_object_get(event, "text")) > 0);
	json_decref(read_back);
	json_decref(event);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const size_t piece = 1 + size % 61;
	struct code_answer answer = { 0 };
	autobuf struct buf why = { 0 };
	struct tally tally = { 0 };
	int result = -EAGAIN;
	json_t *event;

	for (size_t at = 0; at < size && result == -EAGAIN; at += piece) {
		frames_add(&answer.frames, data + at, MIN(piece, size - at));
		while ((result = code_answer_next(&answer, &event, &why)) > 0)
			check_event(event, &tally);
	}
	if (result < 0 && result != -EAGAIN)
		REQUIRE(why.length > 0 && !strchr(why.data, '\n'));
	code_answer_free(&answer);
	return 0;
}
