#include "tools/runsbx/audit_io.h"

#include "platform/record.h"

static const char *const events[] = { "stdin", "stdout", "stderr" };

static struct {
	uint64_t job, limit;
	uint64_t seen[ARRAY_SIZE(events)];
} io;

void audit_io_start(uint64_t job, uint64_t limit)
{
	io.job = job;
	io.limit = limit;
}

bool audit_io_is_on(void)
{
	return io.limit > 0;
}

void audit_io_note(int stream, const void *data, size_t size)
{
	autobuf struct buf record = { 0 };

	if (!audit_io_is_on() || io.seen[stream] > io.limit)
		return;

	const size_t kept = MIN(size, io.limit - io.seen[stream]);
	io.seen[stream] += size;
	record_begin(&record, events[stream], io.job);
	record_bytes(&record, FIELD_BYTES, "data", data, kept);
	if (kept < size)
		record_flag(&record, "truncated", true);
	record_send(&record);
}
