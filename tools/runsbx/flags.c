#include "tools/runsbx/flags.h"

#include <strings.h>

#include "tools/runsbx/policy_file.h"
#include "tools/runsbx/tracing.h"
#include "tools/runsbx/values.h"

static int add_env(struct options *options, const char *value)
{
	if (value[0] == '=')
		return -EINVAL;
	strlist_add(&options->env, xstrdup(value));
	return 0;
}

static int add_env_file(struct options *options, const char *value)
{
	strlist_add(&options->env_files, xstrdup(value));
	return 0;
}

static int add_dropped_env(struct options *options, const char *value)
{
	if (strchr(value, '='))
		return -EINVAL;
	strlist_add(&options->dropped_env, xstrdup(value));
	return 0;
}

static int add_policy(struct options *options, const char *value)
{
	strlist_add(&options->policies, xstrdup(value));
	return 0;
}

static int set_workdir(struct options *options, const char *value)
{
	options->workdir = value;
	return 0;
}

static int set_user(struct options *options, const char *value)
{
	const char *colon = strchr(value, ':');

	if (colon && (colon == value || !colon[1] || strchr(colon + 1, ':')))
		return -EINVAL;
	options->user = value;
	return 0;
}

static int add_passed_fd(struct options *options, const char *value)
{
	int fd = parse_index(value);

	if (fd < STANDARD_STREAMS)
		return -EINVAL;
	for (size_t i = 0; i < options->passed_fd_count; i++) {
		if (options->passed_fds[i] == fd)
			return 0;
	}
	if (options->passed_fd_count == MAX_PASSED_FDS)
		return -E2BIG;
	options->passed_fds[options->passed_fd_count++] = fd;
	return 0;
}

static int add_hidden(struct options *options, const char *value)
{
	strlist_add(&options->hidden, xstrdup(value));
	return 0;
}

static int add_shown(struct options *options, const char *value)
{
	strlist_add(&options->shown, xstrdup(value));
	return 0;
}

static int add_mount(struct options *options, const char *value)
{
	strlist_add(&options->mounts, xstrdup(value));
	return 0;
}

static int add_share(struct options *options, const char *value)
{
	strlist_add(&options->shares, xstrdup(value));
	return 0;
}

static int add_kept(struct options *options, const char *value)
{
	strlist_add(&options->kept, xstrdup(value));
	return 0;
}

static int add_only(struct options *options, const char *value)
{
	strlist_add(&options->only, xstrdup(value));
	return 0;
}

static int set_rootfs(struct options *options, const char *value)
{
	options->rootfs = value;
	return 0;
}

static int set_view(struct options *options, const char *value)
{
	options->config.project_view = strcasecmp(value, "project") == 0;
	return options->config.project_view || strcasecmp(value, "host") == 0 ? 0 : -EINVAL;
}

/* No limit takes zero: it must not mean "none" to a script whose budget has run out. */
static int read_time_limit(const char *value, int64_t *ns)
{
	int err = parse_duration(value, ns);

	return err == 0 && *ns == 0 ? -EINVAL : err;
}

static int read_count_limit(const char *value, uint32_t *count)
{
	int number = parse_index(value);

	if (number <= 0)
		return -EINVAL;
	*count = (uint32_t)number;
	return 0;
}

static int set_timeout(struct options *options, const char *value)
{
	options->limit_texts[LIMIT_TIMEOUT] = value;
	return read_time_limit(value, &options->timeout_ns);
}

static int set_idle_timeout(struct options *options, const char *value)
{
	options->idle_timeout_text = value;
	return read_time_limit(value, &options->idle_timeout_ns);
}

static int set_sandbox_name(struct options *options, const char *value)
{
	options->sandbox_name = value;
	return 0;
}

static int set_cpu_time(struct options *options, const char *value)
{
	int64_t ns = 0;
	int err = read_time_limit(value, &ns);

	options->limit_texts[LIMIT_CPU_TIME] = value;
	options->config.limits.cpu_time_ms = (uint64_t)((ns + NS_PER_MS - 1) / NS_PER_MS);
	return err;
}

static int set_cpus(struct options *options, const char *value)
{
	return read_count_limit(value, &options->config.limits.cpus);
}

static int set_memory(struct options *options, const char *value)
{
	options->limit_texts[LIMIT_MEMORY] = value;
	return parse_size_limit(value, &options->config.limits.memory_bytes);
}

static int set_disk(struct options *options, const char *value)
{
	options->limit_texts[LIMIT_DISK] = value;
	return parse_size_limit(value, &options->config.limits.disk_bytes);
}

static int set_pids(struct options *options, const char *value)
{
	options->limit_texts[LIMIT_PIDS] = value;
	return read_count_limit(value, &options->config.limits.pids);
}

static int set_max_output(struct options *options, const char *value)
{
	options->limit_texts[LIMIT_OUTPUT] = value;
	return parse_size_limit(value, &options->max_output);
}

static int set_cgroup(struct options *options, const char *value)
{
	options->cgroup = value;
	return 0;
}

static int set_import_tar(struct options *options, const char *value)
{
	if (options->import_tar)
		return -E2BIG;
	options->import_tar = value;
	return 0;
}

static int set_export_tar(struct options *options, const char *value)
{
	options->export_tar = value;
	return 0;
}

static int set_sync_tar(struct options *options, const char *value)
{
	options->sync_tar = value;
	return 0;
}

static int set_file(struct options *options, const char *value)
{
	options->file = value;
	return 0;
}

static int set_key_file(struct options *options, const char *value)
{
	options->key_file = value;
	return 0;
}

static int set_trace(struct options *options, const char *value)
{
	/* As a policy file would have it. */
	if (streq(value, "false"))
		options->trace = NULL;
	else
		options->trace = streq(value, "true") ? TRACE_TO_STDERR : value;
	return 0;
}

static int set_report(struct options *options, const char *value)
{
	options->report = value;
	return 0;
}

static int set_platform(struct options *options, const char *value)
{
	static const char *const names[] = {
		[PLATFORM_AUTO] = "auto",
		[PLATFORM_NOTIFY] = "notify",
		[PLATFORM_PTRACE] = "ptrace",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcasecmp(value, names[i]) == 0) {
			options->config.platform = (enum platform_kind)i;
			return 0;
		}
	}
	return -EINVAL;
}

#define A_TIME "a time above zero, such as 90, 500ms, 1.5s, 10m or 2h"
#define A_SIZE "a size above zero, such as 4096, 512M or 1.5G"
#define A_HOST "a name, *.name, an address or a CIDR block, and :PORT for just one port"
#define A_COUNT "a whole number above zero"

#define SETS(member) .field = offsetof(struct options, member)
#define CLEARS(member) SETS(member), .inverted = true

const struct flag flags[] = {
	{
		.heading = "Process",
		.name = "env",
		.letter = 'e',
		.value = "K[=V]",
		.help = "set a variable; K or 'K*' alone passes your own",
		.expects = "NAME=VALUE, NAME or a pattern of names",
		.set = add_env,
		.sensitive = true,
		.once = true,
	},
	{
		.name = "env-file",
		.value = "FILE",
		.help = "set the variables that FILE lists",
		.expects = "a file",
		.set = add_env_file,
		.once = true,
	},
	{
		.name = "drop-env",
		.value = "GLOB",
		.help = "keep these from passing by default or by a pattern",
		.expects = "a name or a pattern of names",
		.set = add_dropped_env,
		.sensitive = true,
	},
	{
		.name = "workdir",
		.letter = 'w',
		.value = "DIR",
		.help = "start in DIR (default: the current folder)",
		.expects = "a folder",
		.set = set_workdir,
	},
	{
		.name = "user",
		.value = "USER",
		.help = "appear as NAME or UID[:GID] (default: yourself)",
		.expects = "NAME or UID[:GID]",
		.set = set_user,
	},
	{
		.name = "stdin",
		.help = "with =false, the command reads /dev/null",
		CLEARS(detached[STDIN_FILENO]),
		.once = true,
	},
	{
		.name = "stdout",
		.help = "with =false, the command's output is discarded",
		CLEARS(detached[STDOUT_FILENO]),
		.once = true,
	},
	{
		.name = "stderr",
		.help = "with =false, the command's errors are discarded",
		CLEARS(detached[STDERR_FILENO]),
		.once = true,
	},
	{
		.name = "pass-fd",
		.value = "N",
		.help = "keep the pipe on descriptor N open in the command",
		.expects = "a descriptor number from 3 up",
		.set = add_passed_fd,
		.once = true,
	},
	{
		.name = "sandbox-name",
		.value = "ID",
		.help = "with do, let other verbs reach the sandbox as ID",
		.expects = "an id",
		.set = set_sandbox_name,
		.verb_only = true,
	},
	{
		.name = "detach",
		.help = "with run, return as soon as the sandbox is up",
		SETS(detach),
		.verb_only = true,
	},
	{
		.name = "force",
		.help = "delete at once; apply or --patch despite conflicts",
		SETS(force),
		.verb_only = true,
	},
	{
		.heading = "Files",
		.name = "read-only",
		.help = "refuse writes to the file system",
		SETS(config.read_only),
	},
	{
		.name = "write",
		.help = "keep writes in memory, then discard them (default)",
		CLEARS(config.read_only),
	},
	{
		.name = "rootfs",
		.value = "IMAGE",
		.help = "the root: a folder, tar or OCI layout (default: /)",
		.expects = "a folder, a tar or an OCI layout",
		.set = set_rootfs,
	},
	{
		.name = "view",
		.value = "NAME",
		.help = "host (default), or project: tools and this folder",
		.expects = "host or project",
		.set = set_view,
	},
	{
		.name = "hide",
		.value = "GLOB",
		.help = "hide what matches; a bare name matches at any depth",
		.expects = "a path or a pattern",
		.set = add_hidden,
		.glob = true,
	},
	{
		.name = "show",
		.value = "PATH",
		.help = "show what is hidden by default or by the view",
		.expects = "a path",
		.set = add_shown,
	},
	{
		.name = "share",
		.value = "PATH",
		.help = "let the command change this host folder or file",
		.expects = "a folder or a file",
		.set = add_share,
	},
	{
		.name = "mount",
		.value = "SPEC",
		.help = "type=bind,source=S,destination=D[,readonly]",
		.expects = "type=bind,source=S,destination=D[,readonly]",
		.set = add_mount,
	},
	{
		.heading = "Snapshots",
		.name = "import-tar",
		.value = "FILE",
		.help = "start with the changes in the archive FILE",
		.expects = "a file",
		.set = set_import_tar,
		.once = true,
	},
	{
		.name = "export-tar",
		.value = "FILE",
		.help = "save the changes at the end: .tar, .tar.gz, .tar.zst",
		.expects = "a file",
		.set = set_export_tar,
		.once = true,
	},
	{
		.name = "sync-tar",
		.value = "FILE",
		.help = "import FILE if it exists, and export to it",
		.expects = "a file",
		.set = set_sync_tar,
		.once = true,
	},
	{
		.name = "file",
		.value = "FILE",
		.help = "the checkpoint, or where tar is to write",
		.expects = "a file",
		.set = set_file,
		.verb_only = true,
	},
	{
		.heading = "Network",
		.name = "allow-net",
		.value = "HOST",
		.help = "allow a name, *.name, address or CIDR, with [:PORT]",
		.expects = A_HOST,
		.set = add_allowed_net,
	},
	{
		.name = "deny-net",
		.value = "HOST",
		.help = "refuse it, whatever else allows it",
		.expects = A_HOST,
		.set = add_denied_net,
	},
	{
		.name = "narrow-net",
		.value = "LIST",
		.help = "refuse each !HOST in LIST, but for each HOST in it",
		.expects = "a list such as 'example.com,!*', where no !HOST is a name",
		.set = set_narrowing,
	},
	{
		.name = "allow-egress",
		.help = "allow TCP to every public address",
		SETS(net.allow_egress),
	},
	{
		.name = "ask-net",
		.help = "ask about each connection that no rule covers",
		SETS(net.ask),
	},
	{
		.name = "ask-timeout",
		.value = "TIME",
		.help = "take no answer within TIME for a no (default: 60)",
		.expects = A_TIME,
		.set = set_ask_timeout,
	},
	{
		.name = "always",
		.help = "with approve or deny, for the sandbox's life",
		SETS(net.always),
		.verb_only = true,
	},
	{
		.name = "add-host",
		.value = "N=ADDR",
		.help = "resolve the name N to ADDR, even a private one",
		.expects = "NAME=ADDRESS",
		.set = add_pinned_host,
	},
	{
		.name = "dns",
		.value = "ADDR[:PORT]",
		.help = "resolve allowed names there (default: as the host)",
		.expects = "an address, such as 192.0.2.1 or [::1]:5353",
		.set = add_name_server,
	},
	{
		.name = "publish",
		.letter = 'p',
		.value = "SPEC",
		.help = "[ADDR:]HOSTPORT:PORT leads to PORT in the sandbox",
		.expects = "[ADDR:]HOSTPORT:PORT, with TCP ports from 1 to 65535",
		.set = add_publication,
		.once = true,
	},
	{
		.heading = "Secrets",
		.name = "secret",
		.value = "N@HOST",
		.help = "$N is a placeholder, swapped on the way to HOST",
		.expects = "NAME@HOST, NAME=file:PATH@HOST or NAME=cmd:COMMAND@HOST, where HOST "
			   "is a name, *.name or an address, or a list of them",
		.set = add_secret,
		.sensitive = true,
	},
	{
		.name = "secret-refresh",
		.value = "T",
		.help = "run N=cmd:COMMAND again after T (default: 5m)",
		.expects = A_TIME,
		.set = set_secret_refresh,
	},
	{
		.name = "identity",
		.value = "ID@HOST",
		.help = "add a short-lived JWT-SVID to requests for HOST",
		.expects = "spiffe://DOMAIN/PATH@HOST, where HOST is a name or an address, or a "
			   "list of them",
		.set = add_identity,
	},
	{
		.name = "identity-key",
		.value = "F",
		.help = "sign it with the private key in the file F",
		.expects = "a file",
		.set = set_identity_key,
	},
	{
		.name = "ca-file",
		.value = "FILE",
		.help = "also trust the certificates in FILE",
		.expects = "a file",
		.set = add_ca_file,
	},
	{
		.name = "ca-key",
		.value = "FILE",
		.help = "key of the sandbox's CA, to outlast a checkpoint",
		.expects = "a file",
		.set = set_ca_key,
	},
	{
		.heading = "Results",
		.name = "keep",
		.value = "PATH",
		.help = "copy this file or folder to the host at the end",
		.expects = "a path",
		.set = add_kept,
		.once = true,
	},
	{
		.name = "review",
		.help = "at the end, show the changes and ask what to apply",
		SETS(review),
		.once = true,
	},
	{
		.name = "only",
		.value = "PATH",
		.help = "with diff or apply, take just the changes here",
		.expects = "a path",
		.set = add_only,
		.verb_only = true,
	},
	{
		.name = "patch",
		.help = "with diff, print a patch for git apply",
		SETS(patch),
		.verb_only = true,
	},
	{
		.name = "dry-run",
		.help = "with apply, check and list, but change nothing",
		SETS(dry_run),
		.verb_only = true,
	},
	{
		.heading = "Limits",
		.name = "timeout",
		.value = "TIME",
		.help = "end the sandbox after TIME: 90, 500ms, 1.5s, 10m, 2h",
		.expects = A_TIME,
		.set = set_timeout,
	},
	{
		.name = "idle-timeout",
		.value = "TIME",
		.help = "end it after TIME in which no command has entered",
		.expects = A_TIME,
		.set = set_idle_timeout,
	},
	{
		.name = "cpu-time",
		.value = "TIME",
		.help = "end it after TIME on the processors, in all",
		.expects = A_TIME,
		.set = set_cpu_time,
	},
	{
		.name = "cpus",
		.value = "N",
		.help = "run on at most N processors",
		.expects = A_COUNT,
		.set = set_cpus,
	},
	{
		.name = "memory",
		.value = "SIZE",
		.help = "end it at SIZE of memory (default: 90% of RAM)",
		.expects = A_SIZE,
		.set = set_memory,
	},
	{
		.name = "disk",
		.value = "SIZE",
		.help = "end it at SIZE of files written (default: 50% of RAM)",
		.expects = A_SIZE,
		.set = set_disk,
	},
	{
		.name = "pids",
		.value = "N",
		.help = "end it above N processes and threads (default: 8192)",
		.expects = A_COUNT,
		.set = set_pids,
	},
	{
		.name = "max-output",
		.value = "SIZE",
		.help = "end it after SIZE of output and errors",
		.expects = A_SIZE,
		.set = set_max_output,
	},
	{
		.name = "cgroup",
		.value = "DIR",
		.help = "enforce limits in a new child of this cgroup v2",
		.expects = "a delegated cgroup v2 folder",
		.set = set_cgroup,
	},
	{
		.heading = "Checkpoints",
		.name = "leave-running",
		.help = "with checkpoint, let the sandbox go on",
		SETS(leave_running),
		.verb_only = true,
	},
	{
		.name = "key-file",
		.value = "FILE",
		.help = "encrypt or decrypt with the key in FILE",
		.expects = "a file",
		.set = set_key_file,
		.verb_only = true,
	},
	{
		.name = "any-user",
		.help = "with restore, let processes be of other users",
		SETS(any_user),
		.verb_only = true,
	},
	{
		.name = "paused",
		.help = "with restore, run nothing until runsbx resume",
		SETS(paused),
		.verb_only = true,
	},
	{
		.name = "memory",
		.help = "with fork, copy its processes too",
		SETS(with_memory),
		.verb_only = true,
		.verb = "fork",
	},
	{
		.heading = "Record",
		.name = "audit",
		.value = "FILE",
		.help = "add all that the sandbox does to the log FILE",
		.expects = "a file",
		.set = set_audit,
	},
	{
		.name = "label",
		.value = "K=V",
		.help = "tie the log's events to a job or a tool call",
		.expects = "KEY=VALUE in at most 1024 bytes of UTF-8, with a KEY of letters, "
			   "digits and _-./:",
		.set = add_label,
	},
	{
		.name = "audit-io",
		.value = "SIZE",
		.help = "log the first SIZE of each standard stream too",
		.expects = A_SIZE,
		.set = set_audit_io,
	},
	{
		.name = "audit-limit",
		.value = "SIZE",
		.help = "stop the sandbox at SIZE of log (default: 1G)",
		.expects = A_SIZE,
		.set = set_audit_limit,
	},
	{
		.name = "audit-key",
		.value = "FILE",
		.help = "chain the log's records with the key in FILE",
		.expects = "a file",
		.set = set_audit_key,
	},
	{
		.name = "expect",
		.value = "HASH",
		.help = "with audit verify, the audit_hash from --report",
		.expects = "64 hexadecimal digits",
		.set = set_expected_hash,
		.verb_only = true,
	},
	{
		.name = "report",
		.value = "FILE",
		.help = "write how the run ended to FILE, as JSON",
		.expects = "a file",
		.set = set_report,
		.once = true,
	},
	{
		.name = "trace",
		.value = "FILE",
		.help = "print every syscall, to FILE or standard error",
		.expects = "a file",
		.set = set_trace,
		.implied = TRACE_TO_STDERR,
		.once = true,
	},
	{
		.name = "show-denied",
		.help = "explain each denial and crash, with a backtrace",
		SETS(show_denied),
		.once = true,
	},
	{
		.name = "quiet",
		.letter = 'q',
		.help = "do not say which limit ended the command",
		SETS(quiet),
	},
	{
		.heading = "Serving",
		.name = "listen",
		.value = "ADDR:PORT",
		.help = "listen there (default: 127.0.0.1:3000)",
		.expects = "[ADDR:]PORT, such as 3000, 0.0.0.0:3000 or [::1]:3000",
		.set = set_listen,
		.verb_only = true,
	},
	{
		.name = "api-key-file",
		.value = "F",
		.help = "read the key from F, not from $RUNSBX_API_KEY",
		.expects = "a file",
		.set = set_api_key_file,
		.verb_only = true,
	},
	{
		.name = "tls-cert",
		.value = "FILE",
		.help = "serve HTTPS with this chain of certificates",
		.expects = "a file",
		.set = set_tls_cert,
		.verb_only = true,
	},
	{
		.name = "tls-key",
		.value = "FILE",
		.help = "and this private key",
		.expects = "a file",
		.set = set_tls_key,
		.verb_only = true,
	},
	{
		.name = "replica",
		.value = "NAME",
		.help = "start each id with NAME- (default: sbx)",
		.expects = "up to 56 letters, digits and hyphens, with no hyphen first",
		.set = set_replica,
		.verb_only = true,
	},
	{
		.name = "template",
		.value = "SPEC",
		.help = "NAME=POLICY[,IMAGE] is a template, over these flags",
		.expects = "NAME=POLICY, NAME=POLICY,IMAGE or NAME=,IMAGE",
		.set = add_template,
		.verb_only = true,
	},
	{
		.name = "max-sandboxes",
		.value = "N",
		.help = "keep at most N sandboxes (default: 256)",
		.expects = A_COUNT,
		.set = set_max_sandboxes,
		.verb_only = true,
	},
	{
		.name = "max-snapshots",
		.value = "N",
		.help = "keep at most N snapshots (default: 64)",
		.expects = A_COUNT,
		.set = set_max_snapshots,
		.verb_only = true,
	},
	{
		.name = "max-connections",
		.value = "N",
		.help = "serve at most N connections (default: 1024)",
		.expects = A_COUNT,
		.set = set_max_connections,
		.verb_only = true,
	},
	{
		.name = "max-rate",
		.value = "N",
		.help = "take N requests a second for a key (default: 2000)",
		.expects = A_COUNT,
		.set = set_max_rate,
		.verb_only = true,
	},
	{
		.name = "max-saved",
		.value = "SIZE",
		.help = "keep SIZE of checkpoints at most (default: 32G)",
		.expects = "a size, such as 500M or 32G, or 0 for none",
		.set = set_max_saved,
		.verb_only = true,
	},
	{
		.name = "save-idle",
		.value = "TIME",
		.help = "checkpoint a sandbox idle for TIME (default: 5m)",
		.expects = "a time, such as 90, 10m or 2h, or never",
		.set = set_save_idle,
		.verb_only = true,
	},
	{
		.name = "save-on-exit",
		.help = "checkpoint every sandbox before the server exits",
		SETS(serve.save_on_exit),
		.verb_only = true,
	},
	{
		.heading = "Other",
		.name = "policy",
		.value = "FILE",
		.help = "read flags from FILE, one name = value a line",
		.expects = "a file",
		.set = add_policy,
		.expand = policy_read,
		.once = true,
	},
	{
		.name = "platform",
		.value = "NAME",
		.help = "catch syscalls by auto (default), notify or ptrace",
		.expects = "auto, notify or ptrace",
		.set = set_platform,
	},
	{
		.name = "no-fast-path",
		.help = "leave programs unpatched, and so slower",
		SETS(config.no_fast_path),
	},
	{
		.name = "json",
		.help = "with list, diff or doctor, print JSON",
		SETS(json),
		.verb_only = true,
	},
	{
		.name = "help",
		.letter = 'h',
		.help = "print this help",
		SETS(help),
	},
	{
		.name = "version",
		.help = "print the version",
		SETS(version),
	},
};

const size_t flag_count = ARRAY_SIZE(flags);
_Static_assert(ARRAY_SIZE(flags) <= MAX_FLAGS, "raise MAX_FLAGS");
