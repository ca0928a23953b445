/* Rules for what the guest sees of the host's files. A public header: runsbx writes the rules. */
#pragma once

#include <stdbool.h>

/* A rule covers what it names and all below it. */
enum rule_kind {
	RULE_HIDE,         /* whatever else applies */
	RULE_HIDE_DEFAULT, /* unless a RULE_SHOW names the same thing, or something below it */
	RULE_SHOW,         /* lifts RULE_HIDE_DEFAULT at and above it, and the project view */
	RULE_INCLUDE,      /* lifts the project view */
	RULE_PASSAGE,      /* the project view shows this folder, but not what is in it */
};

struct rule {
	enum rule_kind kind;
	/*
	 * An absolute path on the host. No symlink is followed in matching it, so give a rule for
	 * each spelling. Unless it is `literal`, each component is an fnmatch() pattern whose
	 * wildcards match a leading dot too, and "**" is any number of components. Rules that hide
	 * ignore the case of ASCII letters.
	 */
	bool literal;
	const char *pattern;
	/* For `runsbx explain`, such as "--hide '*.pem'" or "hidden by default: SSH keys". */
	const char *reason;
};
