#include "sentry/gauge.h"

#include "fs/overlay.h"
#include "fs/quota.h"
#include "sentry/task.h"
#include "sentry/usage.h"

void gauge_serve(struct request *request)
{
	autobuf struct buf payload = { 0 };

	/* Only a sandbox that is being watched pays for this. */
	usage_track_cpu();
	overlay_measure();
	buf_put_u64(&payload, (uint64_t)usage_cpu_ns());
	buf_put_u64(&payload, usage_memory() + quota_used());
	buf_put_u64(&payload, quota_used());
	request_answer(request, CONTROL_DONE, &payload);
}

void gauge_serve_activity(struct request *request)
{
	autobuf struct buf payload = { 0 };

	overlay_measure();
	buf_put_u64(&payload, (uint64_t)usage_live_cpu_ns());
	buf_put_u64(&payload, process_births());
	buf_put_u64(&payload, quota_used());
	request_answer(request, CONTROL_DONE, &payload);
}
