#include "fs/veil.h"

#include <criterion/criterion.h>

static const struct rule rules[] = {
	{ RULE_HIDE_DEFAULT, false, "/home/*/.ssh", "keys" },
	{ RULE_HIDE_DEFAULT, false, "/home/*/.config/cloud", "cloud" },
	{ RULE_SHOW, true, "/home/ann/.ssh/known_hosts", "shown" },
	{ RULE_SHOW, true, "/home/ann", "home" },
	{ RULE_HIDE, false, "/**/*.pem", "pem" },
	{ RULE_SHOW, true, "/srv/site.pem", "shown too" },
	{ RULE_HIDE, true, "/odd/[a]*", "literal" },
	{ RULE_INCLUDE, true, "/usr", "system" },
	{ RULE_PASSAGE, true, "/tmp", "passage" },
};

static bool shows(bool project_view, const char *path)
{
	autoveil struct veil *root = veil_compile(rules, ARRAY_SIZE(rules), project_view);

	return veil_descend_path(root, path, NULL) == 0;
}

Test(veil, hides_a_folder_and_all_below)
{
	cr_assert(shows(false, "/home/bo/notes"));
	cr_assert(!shows(false, "/home/bo/.ssh"));
	cr_assert(!shows(false, "/home/bo/.ssh/id"));
	cr_assert(!shows(false, "/HOME/bo/.SSH/id"));
	cr_assert(shows(false, "/home/bo/project/.ssh"));
}

Test(veil, show_lifts_a_default_for_that_file_alone)
{
	cr_assert(shows(false, "/home/ann/.ssh"));
	cr_assert(shows(false, "/home/ann/.ssh/known_hosts"));
	cr_assert(!shows(false, "/home/ann/.ssh/id"));
	cr_assert(!shows(false, "/home/ann/.config/cloud"));
}

Test(veil, hide_beats_show_at_any_depth)
{
	cr_assert(!shows(false, "/a.pem"));
	cr_assert(!shows(false, "/a/b/c/.d.pem"));
	cr_assert(!shows(false, "/srv/site.pem"));
	cr_assert(shows(false, "/a/b.pem.txt"));
}

Test(veil, a_literal_has_no_wildcards)
{
	cr_assert(!shows(false, "/odd/[a]*"));
	cr_assert(shows(false, "/odd/ab"));
}

Test(veil, project_view_shows_only_what_is_named)
{
	cr_assert(shows(true, "/usr/bin/sh"));
	cr_assert(shows(true, "/tmp"));
	cr_assert(!shows(true, "/tmp/file"));
	cr_assert(!shows(true, "/var"));
	cr_assert(shows(true, "/home/ann/notes"));
	cr_assert(!shows(true, "/home/bo"));
	cr_assert(!shows(true, "/usr/a.pem"));
}

Test(veil, a_move_must_keep_hidden_names_in_reach)
{
	autoveil struct veil *root = veil_compile(rules, ARRAY_SIZE(rules), false);
	autoveil struct veil *config = NULL;
	autoveil struct veil *one = NULL;
	autoveil struct veil *two = NULL;

	cr_assert_eq(veil_descend_path(root, "/home/bo/.config", &config), 0);
	cr_assert_eq(veil_descend_path(root, "/home/bo/one", &one), 0);
	cr_assert_eq(veil_descend_path(root, "/home/bo/two", &two), 0);
	cr_assert(veil_covers(two, one));
	cr_assert(!veil_covers(one, config));
}
