/* Snapshots as archives: tar, --export-tar, --import-tar and --sync-tar. */
#include "test/e2e/named.h"

#define PRELUDE                                                                         \
	"tree=\"python3 -S $SOURCE/test/e2e/random_tree.py\";"                          \
	"names() { tar -tf $1 | sed -n \"s|^.$PWD/\\(.\\)|\\1|p\"; };"                  \
	"craft() { python3 -S -c \"import io, sys, tarfile\n"                           \
	"with tarfile.open('$1', 'w') as tar:\n"                                        \
	"  for words in sys.argv[1:]:\n"                                                \
	"    name, kind, link = (words.split() + [''])[:3]\n"                           \
	"    member = tarfile.TarInfo(name); member.type = kind.encode()\n"             \
	"    member.linkname = link; member.mode = 0o755; tar.addfile(member)\" $2; };" \
	"short() { sed \"s|$SCRATCH/work/||g; s|^runsbx: ||; s|; .*||\"; };"

#define ROUND_TRIP_SEEDS 3

static struct process *run_as(enum user user, const char *script)
{
	return process_finish(
		process_start(named_script(user, xasprintf("%s%s", PRELUDE, script))));
}

static struct process *run(const char *script)
{
	return run_as(unprivileged_user(), script);
}

static const char round_trip[] =
	"mkdir t; cd t; $tree prepare $seed 80; up a --user 0;"
	"inside a \"$tree change 1$seed 120; $tree describe\" >../one;"
	"test $(wc -l <../one) -gt 5; runsbx tar a --file ../a.$suffix;"
	"runsbx fork a b --detach; inside b \"$tree describe\" | diff ../one -;"
	/* A second generation, in which forked and imported files change. */
	"inside b \"$tree change 2$seed 60; $tree describe\" >../two;"
	"inside a \"$tree describe\" | diff ../one -; runsbx tar b >../b.tar;"
	"runsbx --user 0 --import-tar ../b.tar -- $tree describe | diff ../two -;"
	"runsbx --user 0 --sync-tar ../a.$suffix -- sh -c \"$tree describe >&2;"
	"  $tree change 3$seed 60; $tree describe\" 2>../again >../three; diff ../one ../again;"
	"runsbx --user 0 --import-tar ../a.$suffix -- $tree describe | diff ../three -";

/* LAYER_SEEDS=N tries more. */
Test(layer, random_trees_survive_export_import_and_fork)
{
	static const char *const suffixes[] = { "tar", "tar.gz", "tar.zst" };
	const char *wanted = getenv("LAYER_SEEDS");

	for (int seed = 0; seed < (wanted ? parse_index(wanted) : ROUND_TRIP_SEEDS); seed++)
		assert_output(run_as(seed % 2 ? USER_CALLER : unprivileged_user(),
				     xasprintf("seed=%d; suffix=%s; %s", seed, suffixes[seed % 3],
					       round_trip)),
			      "");
}

Test(layer, gnu_tar_lists_only_the_changes)
{
	assert_output(
		run("mkdir -p moved/sub gone redone read; touch moved/sub/f gone/f redone/f read/f;"
		    "runsbx --export-tar ../a.tar --mount src=read,dst=$PWD/mnt,ro -- sh -ec '"
		    "  cat read/f; mv moved here; rm -r gone redone; mkdir redone; touch .wh.real;"
		    "  echo x >/dev/shm/x; exit 3' || echo $?;"
		    "tar -tf ../a.tar | head -n 1; names ../a.tar;"
		    "runsbx --export-tar ../b.tar --mount src=read,dst=/new/in -- true; tar -tf "
		    "../b.tar"),
		"3\n./\n_.wh.real\n.wh.gone\nhere/\nhere/sub/\nhere/sub/f\n.wh.moved\nredone/\n"
		"redone/.wh..wh..opq\n./\n");
}

Test(layer, the_name_chooses_the_compression)
{
	assert_output(
		run("up a; inside a 'echo x >f';"
		    "for f in a.tar a.tar.gz a.tgz a.tar.zst; do runsbx tar a --file $f; done;"
		    "gzip -dc a.tar.gz | cmp - a.tar; gzip -dc a.tgz | cmp - a.tar;"
		    "zstd -dc a.tar.zst | cmp - a.tar; runsbx tar a | cmp - a.tar;"
		    "refused runsbx tar a --file a.tar.xz | short"),
		"cannot write 'a.tar.xz' in the format that its name stands for\n");
}

Test(layer, what_is_hidden_stays_out)
{
	assert_output(
		run("mkdir -p d/sub; echo made-up-key | tee d/a.pem >d/sub/b.pem; touch d/sub/ok;"
		    "up a --hide '*.pem'; inside a 'mv d e'; runsbx tar a >../a.tar; names "
		    "../a.tar;"
		    "runsbx cp a:$PWD/e - | cat - ../a.tar | grep -c made-up-key || :;"
		    "runsbx fork a b --detach; touch c.pem; inside b 'find . -type f'"),
		".wh.d\ne/\ne/sub/\ne/sub/ok\n0\n./e/sub/ok\n");
}

Test(layer, archives_of_other_programs_import_alike)
{
	assert_output(
		run("mkdir -p src/new/d; cd src/new; long=$(printf %0150d 0); echo text >d/$long;"
		    "echo x >caf\303\251; ln caf\303\251 d/hard; ln -s d/$long link; mkfifo fifo;"
		    "truncate -s 3M holes; echo end >>holes; chmod 4750 holes; chmod 1770 d;"
		    "find . -exec touch -h -d @1000000000 {} +;"
		    "describe() { sed 's/, True,/, False,/' \"$@\"; }; $tree describe >../../want;"
		    "cd ..; tar -S --format=gnu -cf ../1 new; tar -S --format=posix -czf ../2 "
		    "./new;"
		    "LC_ALL=C.UTF-8 bsdtar --zstd -cf ../3 new; python3 -m tarfile -c ../4 new; "
		    "tar -cjf ../5 new;"
		    "cd ..; describe want >flat;"
		    "for f in 1 2 3 4 5; do"
		    "  runsbx --import-tar $f -w /new -- $tree describe | describe | diff flat -;"
		    "done; runsbx --import-tar 1 -w /new -- $tree describe | diff want -"),
		"");
}

Test(layer, members_may_come_in_any_order)
{
	assert_output(run("mkdir -p d/sub real; touch d/old d/sub/old f; ln -s real to; IFS='\n';"
			  "craft ../a.tar \"$PWD/d/sub/new 0\n$PWD/d/.wh..wh..opq 0\n$PWD/g 0\n"
			  "$PWD/.wh.g 0\n$PWD/.wh.f 0\n$PWD/.wh.none 0\n$PWD/to/x 0\n$PWD/p/q/r 0\n"
			  ".wh..wh.plnk/1 0\"; IFS=' ';"
			  "runsbx --import-tar ../a.tar --read-only -- find . ! -type d | sort"),
		      "./d/sub/new\n./g\n./p/q/r\n./real/x\n./to\n");
}

Test(layer, umoci_stacks_an_export)
{
	assert_output(
		run("printf '%s\\n' 'gone/f 0 644 0' 'redone/old 0 644 0' 'kept 0 644 0 base' |"
		    "  python3 $SOURCE/test/e2e/make_image.py tar base.tar;"
		    "umoci init --layout image; umoci new --image image:base;"
		    "umoci raw add-layer --image image:base base.tar;"
		    "runsbx --rootfs image --user 0 --export-tar a.tar -- busybox sh -ec '"
		    "  busybox rm -r /gone /redone; busybox mkdir /redone; echo new >/redone/new;"
		    "  echo more >>/kept; busybox ln /kept /hard; busybox truncate -s 1M /holes';"
		    "umoci raw add-layer --image image:base a.tar;"
		    "umoci --log error raw unpack --rootless --image image:base out; cd out;"
		    "ls -A . redone; cat hard; stat -c %s holes"),
		".:\nbin\nhard\nholes\nkept\nredone\n\nredone:\nnew\nbase\nmore\n1048576\n");
}

Test(layer, version_1_stays_readable)
{
	assert_output(
		run("runsbx --import-tar $SOURCE/test/e2e/layer-v1.tar.gz --export-tar a.tar "
		    "  --user 0 -w /runsbx-sample -- sh -c 'ls -A; cat hard; stat -c \"%n %A %u %s "
		    "%Y\" "
		    "file holes';"
		    "tr '\\0' '\\n' <a.tar | grep -ac 'runsbx-layer 1 mode=40755 size=[0-9]* "
		    "mtime=1000000000:0';"
		    "gzip -dc $SOURCE/test/e2e/layer-v1.tar.gz | sed 's/runsbx-layer "
		    "1/runsbx-layer 2/' >b.tar;"
		    "refused runsbx --import-tar b.tar -- true"),
		".wh.real\nfile\nhard\nholes\nlink\nredone\ntext\nfile -rwsr-x--- 7 5 1000000000\n"
		"holes -rw-r--r-- 0 1073741828 1000000000\n1\n"
		"runsbx: the archive 'b.tar' has a later format than version 1; update runsbx\n");
}

Test(layer, a_hostile_archive_writes_nothing_outside)
{
	assert_output(
		run("mkdir share; try() { IFS='\n'; craft a.tar \"$1\"; IFS=' ';"
		    "  { runsbx --share share --import-tar a.tar -- ls share 2>&1 || :; } | short; "
		    "};"
		    "try '../x 0'; try 'a/.wh... 0'; try 'l 1 ../x'; try 'l 1 nothing'; try '. 0';"
		    "try \"l 2 $PWD/share\nl/x 0\"; try \"$PWD/share/x 0\n$PWD/.wh.share 0\";"
		    "try \"$PWD 0\" | sed \"s|$PWD|.|\"; try '\033[2J/../x 0'; ls -A share"),
		"cannot use the archive 'a.tar': its member '../x' has '..' in its name, or a part "
		"longer than 255 bytes\n"
		"cannot use the archive 'a.tar': its member 'a/.wh...' has '..' in its name, or a "
		"part longer than 255 bytes\n"
		"cannot use the archive 'a.tar': its member 'l' is a hard link to an impossible "
		"name\n"
		"cannot put '/l' in the sandbox: it is a hard link to a file that is not there\n"
		"cannot use the archive 'a.tar': its member '.' has no name\n"
		"cannot put '/l/x' in the sandbox: a file or a symlink stands where it needs a "
		"folder\n"
		"cannot put '.' in the sandbox: a mount is in the way\n"
		"cannot use the archive 'a.tar': its member '\\x1b[2J/../x' has '..' in its name, "
		"or "
		"a part longer than 255 bytes\n");
}

Test(layer, a_cut_or_corrupt_archive_is_refused)
{
	assert_output(
		run("up a; inside a 'head -c 300000 /dev/urandom >f';"
		    "try() { refused runsbx --sync-tar bad -- echo ran | short |"
		    "  sed 's/ (.*//; s/.*: //'; };"
		    "flip() { python3 -S -c \"b = bytearray(open('$1', 'rb').read()); b[$2] ^= 1;"
		    "open('bad', 'wb').write(b)\"; };"
		    "for f in a.tar a.tar.gz a.tar.zst; do runsbx tar a --file $f;"
		    "  head -c 100000 $f >bad; try; done;"
		    "head -c -1024 a.tar >bad; try; head -c -1 a.tar.gz >bad; try;"
		    "flip a.tar 1540; try; flip a.tar.gz 200000; try; flip a.tar.zst 200000; try;"
		    "cat a.tar a.tar >bad; try; seq 1000 >bad; try; seq 1000 | cmp - bad"),
		"it is cut short\nit is cut short\nits compressed data is cut short or corrupt\n"
		"it is cut short\nit is cut short\nit is corrupt\nits gzip data is corrupt\n"
		"its compressed data is cut short or corrupt\nit goes on after its end mark\n"
		"it is not a tar\n");
}

Test(layer, an_archive_larger_than_the_disk_is_refused)
{
	assert_output(
		run("try() { refused runsbx --disk 1M --import-tar $1 -- echo ran | sed "
		    "'s/.*than//'; };"
		    "head -c 20M /dev/zero >zeros; tar -czf big zeros; try big;"
		    "mkdir many; (cd many; seq 600 | xargs touch); tar -cf names many; try names"),
		" the sandbox may hold; raise --disk\n the sandbox may hold; raise --disk\n");
}

Test(layer, an_export_follows_a_timeout_or_a_limit)
{
	assert_output(
		run("status runsbx -q --disk 1M --export-tar ../a.tar -- sh -c 'echo 1 >one;"
		    "  mkdir d; i=0; while :; do mkdir d/$((i += 1)); done'; names ../a.tar | tail "
		    "-n 1;"
		    "mkfifo ../ready; runsbx do --sandbox-name a --export-tar ../b.tar sh -c '"
		    "  echo 2 >two; echo; exec sleep 100' >../ready & read x <../ready;"
		    "runsbx delete a --force; names ../b.tar; wait;"
		    "status runsbx -q --timeout 100ms --export-tar ../c.tar -- sleep 100; tar -tf "
		    "../c.tar;"
		    "up s -- sh -c 'echo 3 >three'; runsbx wait s; runsbx tar s >../d.tar; names "
		    "../d.tar"),
		"137\none\ntwo\n124\n./\nthree\n");
}

Test(layer, sync_starts_from_nothing_and_accumulates)
{
	assert_output(
		run("step() { runsbx --sync-tar $1 -- sh -c 'echo x >>f; wc -l <f'; };"
		    "step ../a.tar; chmod 600 ../a.tar; step ../a.tar; stat -c %a ../a.tar;"
		    "ln -s a.tar ../link; step ../link; test -L ../link; step $(mktemp -p ..);"
		    "status runsbx --sync-tar ../a.tar -- no-such-command 2>/dev/null; step "
		    "../a.tar"),
		"1\n2\n600\n3\n1\n127\n4\n");
}

Test(layer, a_bad_destination_is_told_before_the_command)
{
	assert_output(run("mkdir locked d; touch kept; chmod a-w locked kept;"
			  "for f in locked/a none/a d kept; do"
			  "  refused runsbx --export-tar $f -- echo ran | short; done;"
			  "refused runsbx --import-tar none -- echo ran | short; ls -A . locked"),
		      "cannot write 'locked/a': Permission denied\n"
		      "cannot write 'none/a': No such file or directory\n"
		      "cannot write 'd': Is a directory\ncannot write 'kept': Permission denied\n"
		      "cannot read 'none': No such file or directory\n"
		      ".:\nd\nkept\nlocked\n\nlocked:\n");
}

Test(layer, a_guest_cannot_redirect_the_export)
{
	assert_output(run("mkdir out; echo safe >victim;"
			  "runsbx --share out --export-tar out/a.tar -- ln -s ../victim out/a.tar;"
			  "cat victim; tar -tf out/a.tar"),
		      "safe\n./\n");
}

Test(layer, a_failed_or_killed_export_leaves_the_earlier_file)
{
	assert_output(
		run("up a; inside a 'head -c 1M /dev/zero >f'; mkdir out; echo earlier >out/a.tar;"
		    "(ulimit -f 100; refused runsbx tar a --file out/a.tar | short);"
		    "inside a 'head -c 100M /dev/urandom >f'; cp out/a.tar out/a.tgz; runsbx tar a "
		    "--file out/a.tgz & tar=$!;"
		    "soon pgrep -P $tar >/dev/null; kill -KILL $tar; wait $tar 2>/dev/null || :;"
		    "ls -A out; cat out/*"),
		"cannot write 'out/a.tar': File too large\na.tar\na.tgz\nearlier\nearlier\n");
}

Test(layer, a_reader_that_stalls_holds_up_nobody)
{
	assert_output(run("up a; inside a 'for i in $(seq 3000); do echo $i >f$i; done';"
			  "runsbx tar a | { dd bs=512 count=1 status=none;"
			  "  inside a 'mkdir d; mv f* d; rm d/f999; echo served >&2'; cat; } 2>&1 "
			  ">../a.tar;"
			  "names ../a.tar | grep -c ^f"),
		      "served\n3000\n");
}

Test(layer, a_file_that_cannot_be_read_is_named)
{
	assert_output(
		run("mkdir d; echo x >d/ok; echo x >d/shut; chmod 0 d/shut;"
		    "refused runsbx --export-tar ../a.tar -- mv d e | short; names ../a.tar"),
		"left out 'e/shut': Permission denied\nthe archive lacks what is named above\n"
		".wh.d\ne/\ne/ok\n");
}

Test(layer, a_slow_import_shows_progress_and_can_be_interrupted)
{
	struct command command = named_script(
		USER_CALLER,
		"head -c 1M /dev/zero >f; tar -cf a.tar f; mkfifo slow;"
		"{ while sleep 0.05; do head -c 1049088 a.tar || break; done; } >slow &"
		"trap - EXIT; exec runsbx --disk 1G --import-tar slow -- echo ran");

	command.terminal = command.keep_input_open = true;

	struct process *process = process_start(command);
	process_await(process, "runsbx: importing: ");
	process_send(process, "\3");
	cr_assert_eq(process_finish(process)->signal, SIGINT, "%s", process_describe(process));
}
