/*
 * The one way by which the sandbox says that it has refused a guest something that Linux would have
 * considered. Ordinary errors, such as a file's own permissions, are not denials.
 */
#pragma once

#include "platform/list.h"

struct tracee;

enum denial_kind {
	DENIAL_CALL,      /* the subject is a syscall's name, or a use of it */
	DENIAL_HIDDEN,    /* a path that the host has */
	DENIAL_READ_ONLY, /* a path */
	DENIAL_INERT,     /* the path of a host socket or device */
	DENIAL_NETWORK,   /* a destination, as destination_format() writes it */
	DENIAL_SIGNAL,    /* the id of a process outside the sandbox */
	DENIAL_KINDS,
};

/* The strings may hold any bytes, and last only for the call. */
struct denial {
	enum denial_kind kind;
	const char *subject, *rule;
	/* The flag that would allow it, and that flag's value. Either may be NULL. */
	const char *flag, *value;
	/* Programs try this in passing, and do as well without. It is not counted. */
	bool harmless;
	/* The thread that asked, or NULL if that is unknown. Defaults to denial_caller(). */
	struct tracee *tracee;
};

void deny(struct denial denial);

/* How many there have been, harmless ones aside. */
uint64_t denial_count(void);

/* A word for `kind`, such as "read-only". */
const char *denial_kind_name(enum denial_kind kind);

/* Hears of every denial, repeated and harmless ones too. */
struct denial_listener {
	struct list link;
	void (*hear)(const struct denial *denial);
};

/* Does nothing the second time. */
void denial_listen(struct denial_listener *listener);

/* The thread whose call is being decided. NULL while the sentry acts for itself or for runsbx. */
struct tracee *denial_caller(void);
void denial_set_caller(struct tracee *tracee);

/*
 * For verdicts that come later, and do not say whose they are. The first notes that the caller has
 * asked for one. The second gives that thread, unless another has asked at about the same time.
 */
void denial_note_asker(void);
struct tracee *denial_sole_asker(void);
