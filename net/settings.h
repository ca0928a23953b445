/*
 * How runsbx starts and configures the relay.
 *
 * The relay has no arguments, an empty environment, and its trunk (net/trunk.h) on RELAY_FD. runsbx
 * sends CONFIGURE and START, and waits for READY or FAILED. Once that trunk has closed, the relay
 * sends on what the guests have written, and exits.
 *
 * The settings are a list of kinds and texts, mostly as the user wrote them. runsbx has checked
 * them with the same parsers.
 */
#pragma once

#include "net/pattern.h"
#include "platform/buf.h"

#define RELAY_FD 3
#define RELAY_PROGRAM "runsbx-relay"
/* From the folder that holds runsbx. */
#define RELAY_RELATIVE_PATH "../libexec/runsbx/" RELAY_PROGRAM
#define MAX_SETTINGS_SIZE (16u << 20)

enum setting {
	SETTING_VERSION,      /* RUNSBX_VERSION */
	SETTING_ALLOW,        /* a pattern */
	SETTING_DENY,         /* a pattern */
	SETTING_ALLOW_PUBLIC, /* empty */
	SETTING_ADD_HOST,     /* NAME=ADDR */
	SETTING_ASK,          /* how many milliseconds a request waits */
	SETTING_DNS,          /* ADDR[:PORT] */
	SETTING_PUBLISH,      /* [ADDR:]HOSTPORT:PORT */
	SETTING_PROXY,        /* the value of HTTPS_PROXY */
	SETTING_NO_PROXY,     /* the value of NO_PROXY */
	SETTING_SANDBOX,      /* the sandbox's name, if it has one */

	/* Secrets and identities: see net/secret.h. */
	SETTING_ALLOW_CREDENTIAL, /* a pattern that one of them implies */
	SETTING_SECRET,           /* as --secret has it; the next two follow */
	SETTING_PLACEHOLDER,
	SETTING_VALUE,
	SETTING_SECRET_AGE,       /* after how many milliseconds a command is run again */
	SETTING_COMMAND_FOLDER,   /* where */
	SETTING_COMMAND_VARIABLE, /* NAME=VALUE, in its environment */
	SETTING_IDENTITY_KEY,     /* PEM; comes before the identities */
	SETTING_IDENTITY,         /* as --identity has it */
	SETTING_CA,               /* PEM: certificates that may vouch for a server */
	SETTING_ROOTS,            /* the value of SSL_CERT_FILE */
	SETTING_CA_KEY,           /* PEM: the key of the sandbox's own authority */

	SETTING_NARROW, /* as --narrow-net has it */
};

static inline void settings_add(struct buf *settings, enum setting kind, const char *text)
{
	buf_put_u32(settings, kind);
	buf_put_string(settings, text);
}

/* Returns false at the end, and for a malformed list, which reader_finish() then tells. */
static inline bool settings_next(struct reader *settings, enum setting *kind, const char **text)
{
	if (!settings->left)
		return false;
	*kind = reader_u32(settings);
	*text = reader_string(settings);
	return !settings->failed;
}

/* ADDR[:PORT], where the port is 53 unless given. */
int name_server_parse(const char *text, struct endpoint *server);

struct publication {
	struct endpoint host;
	uint16_t port;
};

/* PORT or [ADDR:]HOSTPORT:PORT, and then "/tcp" or nothing. */
int publication_parse(const char *text, struct publication *publication);
