/* The verbs, a file each. verb_table.c holds their table. */
#pragma once

#include "tools/runsbx/options.h"

/* Each returns runsbx's exit status, having said what there is to say. */
int verb_do(const struct options *options);
int verb_run(const struct options *options);
int verb_exec(const struct options *options);
int verb_wait(const struct options *options);
int verb_list(const struct options *options);
int verb_delete(const struct options *options);
int verb_pause(const struct options *options);
int verb_resume(const struct options *options);
int verb_fork(const struct options *options);
int verb_checkpoint(const struct options *options);
int verb_restore(const struct options *options);
int verb_tar(const struct options *options);
int verb_cp(const struct options *options);
int verb_explain(const struct options *options);
int verb_diff(const struct options *options);
int verb_apply(const struct options *options);
int verb_prune(const struct options *options);
int verb_audit(const struct options *options);
int verb_serve(const struct options *options);
int verb_mcp(const struct options *options);
int verb_doctor(const struct options *options);
int verb_approvals(const struct options *options);
int verb_approve(const struct options *options);
int verb_deny(const struct options *options);
