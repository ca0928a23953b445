/* runsbx cp, in each direction. */
#include "test/e2e/named.h"

static struct process *run(const char *script)
{
	return process_finish(process_start(named_script(
		unprivileged_user(),
		xasprintf("short() { sed \"s|$PWD/||g; s|^runsbx: ||; s|; .*||\"; }; %s",
			  script))));
}

/* Runs in an empty folder, with `copy SOURCE DESTINATION` and `look` for the other side. */
#define NAMING                                                                              \
	"copy src/f new; copy src/f dir; copy src/sub/g old; copy src fresh; copy src dir;" \
	"copy src/. full; copy src/l link; copy src/l/ followed;"                           \
	"look 'echo $(find . ! -type d | sort; cat old)';"                                  \
	"for pair in 'src old' 'src/f none/' 'src/f none/x' 'none x'; do"                   \
	"  status copy $pair 2>/dev/null; done"
#define NAMED_AS_DOCKER_DOES                                                                   \
	"./dir/f ./dir/src/f ./dir/src/l ./dir/src/sub/g ./followed/g ./fresh/f ./fresh/l "    \
	"./fresh/sub/g ./full/f ./full/kept ./full/l ./full/sub/g ./link ./new ./old g\n125\n" \
	"125\n125\n125\n"
#define SOURCE "mkdir -p src/sub; echo f >src/f; echo g >src/sub/g; ln -s sub src/l"
#define DESTINATION "mkdir -p to/dir to/full; touch to/old to/full/kept"

Test(cp, names_as_docker_does_going_in)
{
	assert_output(run(SOURCE "; up a; inside a '" DESTINATION "';"
				 "copy() { runsbx cp $1 a:$PWD/to/$2; };"
				 "look() { inside a \"cd to; $1\"; };" NAMING),
		      NAMED_AS_DOCKER_DOES);
}

Test(cp, names_as_docker_does_going_out)
{
	assert_output(run(DESTINATION "; up a; inside a '" SOURCE "';"
				      "copy() { runsbx cp a:$PWD/$1 to/$2; };"
				      "look() { (cd to; sh -c \"$1\"); };" NAMING),
		      NAMED_AS_DOCKER_DOES);
}

Test(cp, leaves_a_shared_file_whole_when_it_is_its_own_source)
{
	assert_output(run("echo data >f; up a --share f; runsbx cp f a:$PWD/f; cat f;"
			  "runsbx cp a:$PWD/f a:$PWD/f; cat f"),
		      "data\ndata\n");
}

/* SIGXFSZ stands for any signal that comes in the middle of a file. */
Test(cp, leaves_no_part_of_a_file_when_it_is_killed)
{
	assert_output(run("up a; inside a 'head -c 1M /dev/zero >/tmp/f'; echo old >f;"
			  "status sh -c 'ulimit -c 0; ulimit -f 8; exec runsbx cp a:/tmp/f .' "
			  "2>/dev/null;"
			  "ls -A; cat f"),
		      "153\nf\nold\n");
}

Test(cp, gives_new_folders_their_modes_going_out)
{
	assert_output(run("up a; inside a 'mkdir -p t/ro/in t/all t/old; chmod 555 t/ro;"
			  " chmod 3777 t/all'; mkdir t; mkdir -m 700 t/old; runsbx cp a:$PWD/t .;"
			  "stat -c %a t/ro t/all t/old; ls t/ro; chmod u+w t/ro"),
		      "555\n1777\n700\nin\n");
}

Test(cp, keeps_modes_times_links_and_holes_by_every_route)
{
	assert_output(
		run("mkdir -p t/d; cd t; echo x >d/f; ln d/f hard; ln -s d/f soft; chmod 751 d/f;"
		    "truncate -s 1G holes; head -c 9M /dev/urandom >>holes; touch -h -d @1000 * "
		    "d/f; cd ..;"
		    "look='cd $0; stat -c \"%n %A %h %Y\" * d/f; tail -c 9M holes | cksum; du -m "
		    "holes';"
		    "sh -c \"$look\" t >want; up a; up b; runsbx cp t a:/tmp/1; runsbx cp a:/tmp/1 "
		    "b:/tmp/2;"
		    "runsbx cp b:/tmp/2 - | runsbx cp - a:/dev/shm; runsbx cp a:/dev/shm/2 back;"
		    "sh -c \"$look\" back | sed '$d' | diff - want | grep -c holes;"
		    "test $(du -m back/holes | cut -f 1) -lt 20; inside a 'test -O /tmp/1/d/f'"),
		"1\n");
}

Test(cp, the_host_gets_no_privilege_and_no_write_through_a_symlink)
{
	assert_output(
		NAMED("mkdir -p out/d/sub elsewhere; echo safe >victim; ln -s ../../victim out/d/f;"
		      "ln -s ../../elsewhere out/d/z; up a --user 0;"
		      "inside a 'mkdir -p /d/z; cd /d; echo x >f; chmod 6755 f; touch z/x;"
		      "  mknod \"$(printf \"dev\\033[2J\")\" c 1 3';"
		      "refused runsbx cp a:/d out | sed \"s|$PWD/||\"; stat -c %A out/d/f; cat "
		      "victim;"
		      "ls elsewhere"),
		"runsbx: passed over 'out/d/dev\\x1b[2J', a device, FIFO or socket\n"
		"runsbx: cannot write 'out/d/z': Not a directory; choose another destination\n"
		"-rwxr-xr-x\nsafe\n");
}

Test(cp, reaches_shares_and_respects_what_is_read_only)
{
	assert_output(
		run("mkdir rw ro; echo old >single; echo x >f; chmod 4755 f;"
		    "up a --read-only --share rw --share single --mount src=ro,dst=/ro,ro;"
		    "runsbx cp f a:$PWD/rw; runsbx cp f a:$PWD/single; stat -c %a rw/f; cat single;"
		    "runsbx cp a:$PWD/rw back; cat back/f;"
		    "for to in /ro /tmp /proc; do refused runsbx cp f a:$to | short; done;"
		    "refused runsbx cp a:/proc/version v | short"),
		"755\nx\nx\ncannot put '/ro/f' in the sandbox: Read-only file system\n"
		"cannot put '/tmp/f' in the sandbox: Read-only file system\n"
		"cannot put '/proc/f' in the sandbox: Permission denied\n"
		"'/proc/version' is not a stored file\n");
}

Test(cp, too_much_is_refused_and_the_sandbox_lives)
{
	assert_output(
		run("head -c 2M /dev/urandom >big; up a --disk 1M; inside a 'echo old >/tmp/f';"
		    "refused runsbx cp big a:/tmp/f; inside a 'cat /tmp/f';"
		    "refused runsbx cp big other | short"),
		"runsbx: cannot put '/tmp/f' in the sandbox: that is more than the sandbox may "
		"hold; raise --disk\nold\nneither path is in a sandbox\n");
}
