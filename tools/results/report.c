#include "tools/results/report.h"

#include "tools/runsbx/client.h"

/* Small, so that the sentry serves its guests in between. */
#define MESSAGE_BYTES 16384

static bool is_on_host(const struct result_set *set, const struct result *result, bool whole)
{
	if (!result->parent)
		return false;
	if (whole)
		return result->chosen || result->identical;
	/* A folder on the way, which was made if the host lacked it. */
	return S_ISDIR(result->mode) && set_leads_to_scope(set, result->path) &&
	       (result->identical || !result->host.st_mode);
}

void report_applied(const struct result_set *set)
{
	const int sandbox = set->request->sandbox;
	automessage struct control_message answer = { 0 };
	autobuf struct buf payload = { 0 };
	autobuf struct buf ignored = { 0 };
	int err = MIN(sandbox, 0);

	if (err == 0)
		err = control_send(sandbox, CONTROL_APPLIED, NULL, NULL, 0);
	for (size_t i = 0; i < set->count && err == 0; i++) {
		const struct result *result = set->items[i];
		const bool whole = set_has_in_scope(set, result->path);

		if (is_on_host(set, result, whole)) {
			buf_put_u32(&payload, whole);
			buf_put_u64(&payload, (uint64_t)result->mtime.tv_sec);
			buf_put_u32(&payload, (uint32_t)result->mtime.tv_nsec);
			buf_put_string(&payload, result->path + 1);
		}
		if (payload.length >= MESSAGE_BYTES || i + 1 == set->count) {
			err = control_send(sandbox, CONTROL_APPLIED, &payload, NULL, 0);
			buf_free(&payload);
		}
	}
	if (err == 0)
		(void)client_ask(sandbox, CONTROL_DONE, NULL, NULL, 0, &answer, &ignored);
}
