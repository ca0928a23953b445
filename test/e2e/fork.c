/* runsbx fork: what the two sandboxes have in common, and what they never do. */
#include "test/e2e/named.h"

Test(fork, neither_side_sees_the_others_changes)
{
	static const char script[] =
		"echo image >moved; up a; inside a 'for f in one two cut time gone; do echo $f "
		">$f; done;"
		"  ln one hard; mv moved here; touch -d @1000 time'; runsbx fork a b --detach;"
		"inside a 'echo a >>one; truncate -s 1 cut; rm gone';"
		"inside b 'echo b >>two; echo b >>here; touch -d @2000 time; chmod 600 one';"
		"show='echo $(cat hard two here cut; stat -c \"%Y\" time; stat -c %a one; ls)';"
		"inside a \"$show\"; runsbx fork b c --detach; runsbx delete --force a b;"
		"inside c \"$show\"; cat moved";
	static const char out[] = "one a two image c1000 644 cut hard here one time two\n"
				  "one two b image b cut 2000 600 cut gone hard here one time two\n"
				  "image\n";

	assert_output(NAMED(script), out);
	assert_output(
		process_finish(process_start(named_script(
			unprivileged_user(), xasprintf("FLAGS='--platform ptrace'; %s", script)))),
		out);
}

Test(fork, files_in_use_are_copied_and_stay_whole_in_the_parent)
{
	assert_output(
		NAMED("up a; inside a 'for f in open mapped read seen; do echo old >$f; done; "
		      "mkfifo go';"
		      "runsbx exec a -- python3 -S -c \"import ctypes, mmap, os\n"
		      "libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p\n"
		      "def map(name, flags, protection):\n"
		      "  fd = os.open(name, flags); at = libc.mmap(None, 4, protection, 1, fd, 0)\n"
		      "  os.close(fd); return at\n"
		      "mapped, seen = map('mapped', os.O_RDWR, 3), map('seen', os.O_RDONLY, 1)\n"
		      "writer, reader = os.open('open', os.O_WRONLY), open('read')\n"
		      "print(flush=True); open('go').read()\n"
		      "os.write(writer, b'new'); ctypes.memmove(mapped, b'new', 3)\n"
		      "for name in 'read', 'seen': os.write(os.open(name, os.O_WRONLY), b'new')\n"
		      "print(reader.read().strip(), ctypes.string_at(seen, 3).decode())\" | {"
		      "  read x; inside a true; runsbx fork a b --detach; inside a ': >go'; cat; };"
		      "for id in a b; do inside $id 'echo $(cat open mapped read seen)'; done"),
		"new new\nnew new new new\nold old old old\n");
}

Test(fork, locks_stay_within_each)
{
	assert_output(
		NAMED("up a; inside a 'echo x >f'; runsbx fork a b --detach; mkfifo hold;"
		      "inside a 'exec 3<f; flock 3; echo; read x || :' <hold | { exec 4>hold; read "
		      "x;"
		      "  status inside a 'flock -n f true'; status inside b 'flock -n f true'; }"),
		"1\n0\n");
}

Test(fork, contents_are_shared_however_few_descriptors_there_are)
{
	assert_output(
		NAMED("ulimit -n 256; up a; inside a 'for i in $(seq 700); do echo $i >f$i; done';"
		      "inodes() { set -- $(family $1); stat -Lc '%i %s %h' /proc/$2/task/*/fd/* "
		      "2>&- |"
		      "  awk '$2 > 0 && $2 < 5 && $3 == 0' | sort -u; };"
		      "runsbx fork a b --detach; inodes a >one; inodes b | comm -12 one - | wc -l;"
		      "runsbx delete --force a; inside b 'cat f* | sort -n | uniq | sed -n "
		      "\"700p\"'"),
		"700\n700\n");
}

Test(fork, inherits_flags_but_not_what_concerns_one_run)
{
	assert_output(NAMED("mkdir sub out; touch sub/key; A=1 up a -e A --user 7 -w sub --hide key"
			    "  --share out --disk 1M --export-tar a.tar --report r.json;"
			    "(cd /; A=2 runsbx fork a b --detach);"
			    "inside b 'echo $A $(id -u) ${PWD##*/} $(ls); touch ../out/x; df -k . "
			    "| grep -c \" 1024 \"';"
			    "runsbx delete --force b; ls out; test ! -e a.tar; test ! -s r.json"),
		      "1 7 sub\n1\nx\n");
}

Test(fork, never_reaches_further_than_its_parent)
{
	assert_output(
		NAMED("mkdir -p ~/.ssh out/data private; touch ~/.ssh/key;"
		      "up a --share out --mount src=out/data,dst=/data;"
		      "HOME=/ runsbx fork a b --detach; status inside b \"test -e $HOME/.ssh/key\";"
		      "inside a 'mv out/data out/old; ln -s ../private out/data';"
		      "refused runsbx fork a c --detach | sed \"s|$PWD/||g; s/;.*//\""),
		"1\nrunsbx: the parent shares 'out/data', but that flag now leads to 'private'\n");
}

Test(fork, refuses_clearly)
{
	assert_output(
		NAMED("up a; up b; refused runsbx fork none c --detach;"
		      "refused runsbx fork a b --detach; inside a 'echo fine'"),
		"runsbx: sandbox 'none' not found; runsbx list shows those that exist\n"
		"runsbx: sandbox 'b' already exists; delete it, or choose another id\nfine\n");
}

Test(fork, takes_a_paused_or_a_stopped_sandbox)
{
	assert_output(NAMED("up a -- sh -c 'echo 1 >f'; runsbx wait a; runsbx fork a b --detach;"
			    "inside b 'echo 2 >>f'; runsbx pause b; runsbx fork b c --detach;"
			    "inside c 'cat f'"),
		      "1\n2\n");
}
