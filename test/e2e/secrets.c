/* Secrets and identity. The cases, their servers and their checks are in test/secrets. */
#include "test/e2e/harness.h"

#define SKIPPED 77

static void run_case(const char *name)
{
	const struct process *done =
		RUN(.argv = WORDS("/usr/bin/python3", "-B", staged("source/test/secrets/cases.py"),
				  name),
		    .env = WORDS(xasprintf("RUNSBX=%s", RUNSBX)), .deadline_s = 120);

	if (done->status == SKIPPED)
		cr_skip_test("%s", done->out.data);
	assert_output(done, "done\n");
}

#define CASE(name)               \
	Test(secrets, name)      \
	{                        \
		run_case(#name); \
	}

CASE(clients_need_no_set_up)
CASE(npm_trusts_it_despite_its_own_bundle)
CASE(other_hosts_are_not_touched)
CASE(each_host_gets_its_own)
CASE(the_authority_is_constrained)
CASE(the_real_server_is_verified)
CASE(plain_http_needs_its_port_named)
CASE(port_443_is_implied_and_never_plain)
CASE(other_protocols_pass)
CASE(git_clones_and_pushes)
CASE(nginx_serves_large_ranged_and_compressed_files)
CASE(streams_flow_in_bounded_memory)
CASE(chunks_do_not_confirm_a_guess)
CASE(pipelines_websockets_and_broken_replies)
CASE(a_command_is_asked_again_without_stalling_others)
CASE(a_failed_command_is_told_once_its_value_is_refused)
CASE(a_command_ends_with_the_sandbox)
CASE(values_stay_out_of_the_sentry_and_guests)
CASE(values_cannot_be_passed_in_by_mistake)
CASE(files_are_read_as_people_save_them_and_hidden)
CASE(mistakes_are_named)
CASE(trust_reaches_another_root_and_no_snapshot)
CASE(restored_processes_keep_placeholders_and_trust)
CASE(identity_tokens_verify)
CASE(uses_are_audited_without_values)
