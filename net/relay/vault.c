#include "net/relay/vault.h"

#include "net/relay/fetcher.h"
#include "net/relay/token.h"

/* Earlier values may still be good, and still be stored on the server. */
#define REMEMBERED_VALUES 4

/* A token is masked for as long as it is valid, and has most of its life left when it is sent. */
#define TOKEN_REUSE_NS (TOKEN_LIFETIME_SECONDS * NS_PER_SEC / (REMEMBERED_VALUES - 1))

/* How soon a failure or a refusal, which a guest can provoke, runs a command again. */
#define RETRY_NS (10 * NS_PER_SEC)

#define FOREVER INT64_MAX

/* A secret, or an identity for one audience. */
struct credential {
	struct list link;
	struct secret_spec spec;
	char *placeholder, *value;
	struct mask masks[REMEMBERED_VALUES];
	size_t generation;
	int64_t renewed, good_until;

	struct fetcher fetcher;
	const char *fault; /* of the last fetch */
	bool rejected;
};

struct patterns {
	struct pattern *items;
	size_t count;
};

static struct {
	struct list credentials, waiters;
	struct credential *last;
	size_t secret_count;
	struct patterns hosts, named_ports;
	struct signer *signer;
	char *sandbox, *folder;
	char **envp;
	size_t variable_count;
	int64_t max_age;
} vault;

static void patterns_add(struct patterns *patterns, const struct pattern *pattern)
{
	patterns->items = xreallocarray(patterns->items, patterns->count + 1, sizeof(*pattern));
	patterns->items[patterns->count++] = *pattern;
}

static void set_value(struct credential *credential, const char *value, const char *secret_part)
{
	if (credential->value && streq(credential->value, value))
		return;
	free(credential->value);
	credential->value = xstrdup(value);
	credential->rejected = false;

	struct mask *mask = &credential->masks[credential->generation++ % REMEMBERED_VALUES];
	mask_free(mask);
	mask_add_spellings(mask, secret_part);
}

static void finish_fetch(struct credential *credential, int64_t now, const char *fault)
{
	credential->fault = fault;
	credential->renewed = now;
	credential->good_until = now + (fault ? MIN(vault.max_age, RETRY_NS) : vault.max_age);
}

static void fetched(struct fetcher *fetcher, const char *value, const char *fault)
{
	struct credential *credential = container_of(fetcher, struct credential, fetcher);

	if (value)
		set_value(credential, value, value);
	finish_fetch(credential, vault_clock(), fault);
	list_for_each(borrower, &vault.waiters, struct borrower, link)
		timer_start(borrower->wake, 0);
}

/* Takes over `spec`. */
static void add_credential(struct secret_spec *spec)
{
	vault.last = xcalloc(1, sizeof(*vault.last));
	vault.last->spec = *spec;
	vault.last->fetcher.done = fetched;
	list_append(&vault.credentials, &vault.last->link);
	for (size_t i = 0; i < spec->host_count; i++)
		patterns_add(&vault.hosts, &spec->hosts[i]);
	*spec = (struct secret_spec){ 0 };
}

static int add_secret(const char *text)
{
	autospec struct secret_spec spec;

	if (secret_parse(text, &spec) < 0 || vault.secret_count++ == SECRET_MAX_COUNT)
		return -EINVAL;
	add_credential(&spec);
	return 0;
}

static int add_identity(const char *text)
{
	autospec struct secret_spec spec;

	if (identity_parse(text, &spec) < 0 || !vault.signer)
		return -EINVAL;
	for (size_t i = 0; i < spec.host_count; i++) {
		add_credential(&(struct secret_spec){
			.name = xstrdup(spec.name),
			.source = SOURCE_IDENTITY,
			.hosts = xmemdup(&spec.hosts[i], sizeof(*spec.hosts)),
			.host_count = 1,
		});
	}
	return 0;
}

static int set_signer(const char *pem, struct buf *why)
{
	const char *fault;

	signer_free(vault.signer);
	vault.signer = signer_new(pem, &fault);
	if (vault.signer)
		return 0;
	buf_printf(why, "the file of --identity-key %s; " KEY_REMEDY, fault);
	return -EINVAL;
}

static int set_first_value(const char *value)
{
	if (!vault.last)
		return -EINVAL;
	set_value(vault.last, value, value);
	finish_fetch(vault.last, vault_clock(), NULL);
	if (vault.last->spec.source != SOURCE_COMMAND)
		vault.last->good_until = FOREVER;
	return 0;
}

static int replace(char **field, const char *text)
{
	free(*field);
	*field = xstrdup(text);
	return 0;
}

static void add_variable(const char *entry)
{
	vault.envp = xreallocarray(vault.envp, vault.variable_count + 2, sizeof(*vault.envp));
	vault.envp[vault.variable_count++] = xstrdup(entry);
	vault.envp[vault.variable_count] = NULL;
}

int vault_set(enum setting kind, const char *text, struct buf *why)
{
	struct pattern pattern;

	switch (kind) {
	case SETTING_ALLOW:
		if (pattern_parse(text, &pattern) == 0 && pattern.port &&
		    pattern.kind != PATTERN_ANY)
			patterns_add(&vault.named_ports, &pattern);
		return 0;
	case SETTING_SANDBOX:
		return replace(&vault.sandbox, text);
	case SETTING_SECRET_AGE:
		vault.max_age = parse_index(text) * NS_PER_MS;
		return vault.max_age > 0 ? 0 : -EINVAL;
	case SETTING_SECRET:
		return add_secret(text);
	case SETTING_PLACEHOLDER:
		return vault.last ? replace(&vault.last->placeholder, text) : -EINVAL;
	case SETTING_VALUE:
		return set_first_value(text);
	case SETTING_COMMAND_FOLDER:
		return replace(&vault.folder, text);
	case SETTING_COMMAND_VARIABLE:
		add_variable(text);
		return 0;
	case SETTING_IDENTITY_KEY:
		return set_signer(text, why);
	case SETTING_IDENTITY:
		return add_identity(text);
	default:
		return 0;
	}
}

int vault_start_fetchers(void)
{
	int err = 0;

	list_for_each(credential, &vault.credentials, struct credential, link) {
		const struct secret_command command = {
			.text = credential->spec.argument,
			.envp = vault.envp ?: environ,
			.folder = vault.folder,
		};

		if (err == 0 && credential->spec.source == SOURCE_COMMAND)
			err = fetcher_start(&credential->fetcher, &command);
	}
	return err;
}

size_t vault_hosts(const struct pattern **hosts)
{
	*hosts = vault.hosts.items;
	return vault.hosts.count;
}

/* A name that merely leads to a credential's address is another site. */
static const struct pattern *find_host(const struct pattern *hosts, size_t count,
				       const struct destination *to)
{
	struct destination site = *to;

	site.has_ip &= !site.name[0] || streq(site.name, "localhost");
	for (size_t i = 0; i < count; i++) {
		if (pattern_matches(&hosts[i], &site))
			return &hosts[i];
	}
	return NULL;
}

static bool is_for(const struct credential *credential, const struct destination *to)
{
	return find_host(credential->spec.hosts, credential->spec.host_count, to);
}

static const char *host_text(const struct pattern *host, char ip[INET6_ADDRSTRLEN])
{
	return host->kind == PATTERN_BLOCK ? ip_format(&host->ip, ip) : host->name;
}

bool vault_covers(const struct destination *to, char host[HOST_NAME_SIZE])
{
	const struct pattern *found = find_host(vault.hosts.items, vault.hosts.count, to);
	char ip[INET6_ADDRSTRLEN];

	if (found)
		format_into(host, HOST_NAME_SIZE, "%s",
			    found->kind == PATTERN_SUBDOMAINS ? to->name : host_text(found, ip));
	return found;
}

bool vault_allows_cleartext(const struct destination *to)
{
	/* A guest could otherwise put the value on the wire just by leaving out TLS. */
	return to->at.port != HTTPS_PORT &&
	       find_host(vault.named_ports.items, vault.named_ports.count, to);
}

static int renew_token(struct credential *credential, int64_t now)
{
	autobuf struct buf token = { 0 };
	char ip[INET6_ADDRSTRLEN];
	const struct claims claims = {
		.subject = credential->spec.name,
		.audience = host_text(credential->spec.hosts, ip),
		.sandbox = vault.sandbox,
		.issued = time(NULL),
	};
	int err = token_sign(vault.signer, &claims, &token);

	if (err < 0)
		return err;
	/* The claims are no secret, and help whoever debugs with an echo. */
	set_value(credential, token.data, strrchr(token.data, '.') + 1);
	credential->good_until = now + TOKEN_REUSE_NS;
	return 0;
}

/* Sees that the value was good at the time `asked`. */
static int renew(struct credential *credential, int64_t asked, struct buf *why)
{
	const bool is_stale = asked >= credential->good_until;

	if (is_stale && credential->spec.source == SOURCE_IDENTITY) {
		if (renew_token(credential, asked) == 0)
			return 0;
		buf_printf(why, "cannot sign an identity token");
		return -EIO;
	}
	if (is_stale && !credential->fetcher.busy && fetcher_ask(&credential->fetcher) < 0)
		finish_fetch(credential, asked, "can no longer be run");
	if (is_stale && credential->fetcher.busy)
		return -EAGAIN;
	/* The last value serves for as long as the server takes it. */
	if (!credential->fault || !credential->rejected)
		return 0;
	buf_printf(why, "the server refused the secret %s, and its command %s",
		   credential->spec.name, credential->fault);
	return -EIO;
}

static int renew_all(struct borrower *borrower, int64_t now, struct buf *why)
{
	int result = 0;

	if (!list_linked(&borrower->link))
		borrower->waiting_since = now;
	vault_leave(borrower);
	list_for_each(credential, &vault.credentials, struct credential, link) {
		if (!is_for(credential, borrower->to))
			continue;

		const bool is_token = credential->spec.source == SOURCE_IDENTITY;
		int err = renew(credential, is_token ? now : borrower->waiting_since, why);
		if (err < 0 && err != -EAGAIN)
			return err;
		result = MIN(result, err);
	}
	if (result == -EAGAIN)
		list_append(&vault.waiters, &borrower->link);
	return result;
}

int vault_lend(struct borrower *borrower, int64_t now, struct loan *loan, struct mask *mask,
	       struct buf *why)
{
	int err = borrower->may_carry ? renew_all(borrower, now, why) : 0;

	if (err < 0)
		return err;
	list_for_each(credential, &vault.credentials, struct credential, link) {
		if (!is_for(credential, borrower->to))
			continue;
		for (size_t i = 0; i < REMEMBERED_VALUES; i++)
			mask_add_all(mask, &credential->masks[i]);
		if (!borrower->may_carry)
			continue;
		if (credential->spec.source == SOURCE_IDENTITY) {
			loan->token = credential->value;
			loan->identity = credential->spec.name;
		} else {
			loan->swaps[loan->swap_count++] =
				(struct swap){ credential->placeholder, credential->value,
					       .name = credential->spec.name };
		}
	}
	return 0;
}

void vault_rejected(const struct borrower *borrower)
{
	list_for_each(credential, &vault.credentials, struct credential, link) {
		if (credential->spec.source != SOURCE_COMMAND || !is_for(credential, borrower->to))
			continue;
		credential->rejected = true;
		credential->good_until =
			MIN(credential->good_until, credential->renewed + RETRY_NS);
	}
}

int64_t vault_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}
