/* diff and apply, from live sandboxes and from tars. */
#include "test/e2e/script.h"

/* `changes SCRIPT` leaves a tar in ../c.tar. `short` drops the scratch folder from paths. */
#define PRELUDE                                                                                \
	"changes() { script=$1; shift; runsbx \"$@\" --export-tar ../c.tar -- sh -euc "        \
	"\"$script\"; };"                                                                      \
	"short() { sed \"s|$PWD/||g\"; };"                                                     \
	"state() { find . -mindepth 1 -printf '%p %M %l\\n' | sort;"                           \
	"  find . -type f -exec md5sum {} + | sort; };"                                        \
	"mkdir -p src/old/deep; for f in a b src/c src/old/d src/old/deep/e; do echo $f >$f; " \
	"done;"

#define MIXED_EDITS                                                                                \
	"echo more >>a; rm b; mkdir b; echo in >b/f; chmod +x src/c; rm -r src/old; ln -s a link;" \
	"mkdir -p new/sub; head -c 3000 /dev/urandom >new/sub/bin; : >empty; printf x >unended;"

static struct process *run(const char *script)
{
	return process_finish(process_start(
		host_script(unprivileged_user(), xasprintf("%s%s", PRELUDE, script))));
}

Test(diff, lists_the_same_for_a_sandbox_and_its_tar)
{
	assert_output(
		run("runsbx run s --idle-timeout 2m --detach;"
		    " trap 'runsbx delete s --force' EXIT; runsbx exec s -- sh -c '" MIXED_EDITS
		    "'; runsbx tar s --file ../c.tar; runsbx diff s >../live;"
		    " runsbx diff - <../c.tar | cmp - ../live; short <../live;"
		    " runsbx diff s --only src/c | short"),
		"M a\nM b\nA b/f\nA empty\nA link\nA new\nA new/sub\nA new/sub/bin\n"
		"M src/c\nD src/old\nD src/old/d\nD src/old/deep\nD src/old/deep/e\n"
		"A unended\nM src/c\n");
}

Test(diff, passes_over_what_was_only_touched_or_made_again)
{
	assert_output(run("changes 'touch a; : >>b; echo x >t; rm t; rm -r src; mkdir -p src/old;"
			  "  echo src/c >src/c; echo other >src/old/d';"
			  " runsbx diff ../c.tar | short"),
		      "M src/old/d\nD src/old/deep\nD src/old/deep/e\n");
}

Test(diff, refuses_a_bomb_in_a_whiteout_before_unpacking_it)
{
	assert_output(
		run("mkdir .wh..wh.plnk; for name in .wh.x .wh..wh.plnk/x; do"
		    "  truncate -s 1T $name; tar -c $name 2>/dev/null | refused runsbx diff - |"
		    "  grep -c 'has contents'; rm $name; done"),
		"1\n1\n");
}

Test(diff, and_images_count_the_pages_and_folders_that_an_archive_implies)
{
	assert_output(
		run("python3 -c 'import io, tarfile\n"
		    "head = \"1000\\n\" + \"\".join(f\"{i * 4096}\\n1\\n\" for i in range(1000))\n"
		    "data = head.encode() + bytes(-len(head) % 512) + b\"x\" * 1000\n"
		    "member = tarfile.TarInfo(\"f\"); member.size = len(data)\n"
		    "member.pax_headers = {\"GNU.sparse.major\": \"1\", \"GNU.sparse.minor\": "
		    "\"0\","
		    " \"GNU.sparse.realsize\": \"4096000\"}\n"
		    "with tarfile.open(\"pages\", \"w\") as tar: tar.addfile(member, "
		    "io.BytesIO(data))\n"
		    "with tarfile.open(\"deep\", \"w\") as tar: tar.addfile(tarfile.TarInfo(\"d/\" "
		    "* 200 + \"f\"))';"
		    "for how in 'diff --patch pages' 'do --rootfs pages true' 'do --rootfs deep "
		    "true'; do"
		    "  set -- $how; verb=$1; shift; refused runsbx $verb --disk 100K \"$@\" | grep "
		    "-c -e --disk; done"),
		"1\n1\n1\n");
}

Test(diff, flags_what_runs_code_later)
{
	assert_output(run("mkdir -p .git/hooks;"
			  " changes 'touch .git/hooks/pre-commit .git/hooks/x.sample "
			  " src/.BASHRC src/bashrc su; chmod u+s su; ln -s /tmp src/.git;"
			  " ln -s /tmp .ssh'; runsbx diff ../c.tar | short"),
		      "A .git/hooks/pre-commit\t[runs code later: git hook]\n"
		      "A .git/hooks/x.sample\n"
		      "A .ssh\t[runs code later: login configuration]\n"
		      "A src/.BASHRC\t[runs code later: shell start-up file]\n"
		      "A src/.git\t[runs code later: git configuration]\nA src/bashrc\n"
		      "A su\t[runs code later: setuid]\n");
}

Test(diff, keeps_hostile_names_as_text)
{
	assert_output(run("touch \"$(printf 'z\\377')\";"
			  "changes 'touch \"$(printf \"e\\033[2J\\nM x\")\"; rm z*';"
			  "runsbx diff ../c.tar | short; runsbx diff ../c.tar --json >../json;"
			  "short <../json | head -2; python3 -c 'import json, sys;"
			  "last = json.load(sys.stdin)[\"changes\"][1];"
			  "print(bytes.fromhex(last[\"path_hex\"])[-2:], last[\"mode\"])'"
			  " <../json"),
		      "A e\\x1b[2J\\nM x\nD z\\xff\n{\"changes\": [\n"
		      "{\"change\": \"A\", \"path\": \"e\\u001B[2J\\nM x\", \"type\":"
		      " \"file\", \"mode\": \"0644\", \"size\": 0, \"target\": null,"
		      " \"runs_code\": null, \"conflict\": null},\nb'z\\xff' None\n");
}

Test(diff, patch_gives_git_the_same_tree)
{
	assert_output(run("printf 'x\\0y' >bin; ln -s a was-link; : >was-empty;"
			  " printf 'a\\r\\nb\\r\\n' >crlf; seq 100 >'a b'; echo f >was-file;"
			  " cat >../edit <<'END'\n" MIXED_EDITS
			  "\nprintf z >>bin; rm was-link was-empty was-file; echo f >was-link;"
			  " ln -s a was-file\nprintf 'a\\r\\nc\\r\\n' >crlf;"
			  " sed -i 's/^50$/@@ x/' 'a b'; chmod +x 'a b'\n"
			  "for n in '\\n\\t\\033' '\\377 ' '\"\\\\' ' b/x' '\\303\\251'; do\n"
			  "  mkdir -p 'n b'; echo x >\"$(printf \"n$n\")\"; done\nEND\n"
			  "changes \". ../edit; (find . -mindepth 1 -printf '%p %M %l\\n' | sort;"
			  "  find . -type f -exec md5sum {} + | sort)\" >../inside;"
			  "runsbx diff ../c.tar --patch | git apply --whitespace=nowarn;"
			  " state | cmp - ../inside"),
		      "");
}

Test(diff, patch_applies_in_a_subfolder_and_says_what_it_lacks)
{
	assert_output(run("git init -q 2>/dev/null; cd src; changes 'echo new >c; echo out >../a;"
			  "  mkdir .git; touch .git/config; mkfifo pipe';"
			  "runsbx diff ../c.tar --patch >../p; git apply ../p; cat c ../a;"
			  " grep '^#' ../p"),
		      "new\na\n"
		      "# A src/.git/config\t[runs code later: git configuration]\t[not in"
		      " this patch: git refuses the name]\n"
		      "# A src/pipe\t[not in this patch: git has no such files]\n");
}

Test(diff, patch_compares_with_an_image)
{
	assert_output(run("echo 'f 0 755 0 old' |"
			  " python3 $SOURCE/test/e2e/make_image.py tar ../i.tar;"
			  "changes 'echo new >/f' --rootfs ../i.tar --user 0;"
			  " runsbx diff ../c.tar; runsbx diff ../c.tar --rootfs ../i.tar --patch"),
		      "M /f\ndiff --git a/f b/f\nindex"
		      " 3367afdbbf91e638efe983616377c60477cc6612.."
		      "3e757656cf36eca53338e520d134963a44f793f8 100755\n"
		      "--- a/f\n+++ b/f\n@@ -1 +1 @@\n-old\n+new\n");
}

Test(apply, makes_the_host_as_the_sandbox_under_this_folder_only)
{
	assert_output(run("changes '" MIXED_EDITS
			  "echo no >../outside; mkdir -m 500 locked; ln new/sub/bin twin;"
			  "  echo x >../first; ln ../first linked; truncate -s 20M sparse;"
			  " echo end >>sparse;"
			  "  find . -mindepth 1 -printf \"%p %M %l\\n\" | sort;"
			  "  find . -type f -exec md5sum {} + | sort' >../inside;"
			  "state >../before; runsbx apply ../c.tar --dry-run >../planned;"
			  " state | cmp - ../before; exec 3<a;"
			  " runsbx apply ../c.tar | cmp - ../planned; state | cmp - ../inside;"
			  " cat <&3; test ! -e ../outside; test $(stat -c %b sparse) -lt 1000;"
			  " runsbx apply ../c.tar"),
		      "a\n");
}

Test(apply, is_harmless_twice_where_a_folder_was_made_anew)
{
	assert_output(run("mkdir ../other; echo older >../other/precious;"
			  "changes 'rm -r src; mkdir -p src/old; echo n >src/old/n';"
			  "runsbx apply -q ../c.tar; runsbx apply ../c.tar; rm -r src;"
			  "mv ../other src; refused runsbx apply ../c.tar | short | cut -d, -f1"),
		      "runsbx: src/precious has changed on the host\n");
}

Test(apply, takes_only_what_is_named)
{
	assert_output(run("changes '" MIXED_EDITS "echo yes >../outside';"
			  "runsbx apply ../c.tar --only new/sub/bin --only src/old/deep --only"
			  " ../outside -q; cat ../outside a; find new src -type f | sort"),
		      "yes\na\nnew/sub/bin\nsrc/c\nsrc/old/d\n");
}

Test(apply, refuses_every_kind_of_conflict_before_any_change)
{
	assert_output(
		run("cp -a . ../clean;"
		    " for edit in 'echo host >a' 'rm a' 'echo host >empty'  'echo host"
		    " >src/old/deep/e' 'echo host >src/old/added' 'chmod 600 b';"
		    " do  find . -mindepth 1 -delete; cp -a ../clean/. .; changes '" MIXED_EDITS
		    "';  runsbx diff ../c.tar >/dev/null; eval \"$edit\"; state >../before;"
		    " refused runsbx apply ../c.tar | short | cut -d, -f1;"
		    "  refused runsbx diff --patch ../c.tar | grep -v ^runsbx: || :;"
		    " state | cmp - ../before; done; runsbx apply ../c.tar --force -q;"
		    " cat b/f"),
		"runsbx: a has changed on the host\n"
		"runsbx: a is no longer on the host\nrunsbx: empty is on the host\n"
		"runsbx: src/old/deep/e has changed on the host\n"
		"runsbx: src/old has changed on the host\n"
		"runsbx: b has changed on the host\nin\n");
}

Test(apply, never_removes_or_shows_what_was_hidden)
{
	assert_output(run("echo secret >src/old/deep/.env;"
			  " for edit in 'rm -r src' 'mv src moved'  'mv src/old x;"
			  " rm -r x src' 'echo x >src/old/deep/.env';"
			  " do changes \"$edit\" --hide .env;"
			  "  refused runsbx apply ../c.tar | short | cut -d, -f1; done;"
			  "changes 'rm -r src' --hide .env; runsbx diff ../c.tar | short;"
			  " cat src/old/deep/.env; rm src/old/deep/.env;"
			  " changes 'rm -r src' --hide .env; runsbx apply ../c.tar -q; ls"),
		      "runsbx: src may hold files that were hidden from the sandbox\n"
		      "runsbx: src may hold files that were hidden from the sandbox\n"
		      "runsbx: src may hold files that were hidden from the sandbox\n"
		      "runsbx: src/old/deep/.env is on the host\nD src\nsecret\na\nb\n");
}

Test(apply, never_removes_a_file_whose_move_could_not_be_saved)
{
	assert_output(run("chmod 0 src/c; refused changes 'mv src lib' >/dev/null;"
			  " refused runsbx apply ../c.tar | short | cut -d, -f1; ls src;"
			  " runsbx apply -q --force ../c.tar; ls"),
		      "runsbx: src/c cannot be read\nc\nold\na\nb\nlib\n");
}

Test(apply, follows_a_live_sandbox_step_by_step)
{
	assert_output(run("runsbx run s --idle-timeout 2m --detach;"
			  " trap 'runsbx delete s --force' EXIT;"
			  "step() { runsbx exec s -- sh -euc \"$1\"; runsbx apply s | short;"
			  " runsbx diff s; echo; }; step 'echo 1 >a; mkdir d; echo 1 >d/n; rm b';"
			  " step 'echo 2 >a; echo 2 >d/n; echo 2 >b'; step 'rm -r d; mv src lib';"
			  " step 'echo 3 >>lib/c; rm -r lib/old'; cat a b lib/c; echo host >a;"
			  " runsbx exec s -- sh -c 'echo 4 >a';"
			  " refused runsbx apply s | grep -c changed"),
		      "M a\nD b\nA d\nA d/n\n\nM a\nA b\nM d/n\n\nD d\nD d/n\nA lib\n"
		      "A lib/c\nA lib/old\nA lib/old/d\nA lib/old/deep\nA lib/old/deep/e\n"
		      "D src\nD src/c\nD src/old\nD src/old/d\nD src/old/deep\n"
		      "D src/old/deep/e\n\nM lib/c\nD lib/old\nD lib/old/d\nD lib/old/deep\n"
		      "D lib/old/deep/e\n\n2\n2\nsrc/c\n3\n1\n");
}

Test(apply, neither_counts_nor_reads_holes)
{
	assert_output(
		run("big='truncate -s 1T big; echo x >>big; ln big twin';"
		    "runsbx --keep . -- sh -c \"$big\"; stat -c %s twin; rm big twin;"
		    "runsbx run s --idle-timeout 2m --detach; trap 'runsbx delete s --force' EXIT;"
		    "runsbx exec s -- sh -c \"$big\"; runsbx apply -q s; runsbx diff s;"
		    "runsbx exec s -- sh -c 'echo y | dd of=big bs=1G seek=500 conv=notrunc"
		    " status=none'; runsbx diff s | short; rm big twin"),
		"1099511627778\nM big\nM twin\n");
}

Test(apply, gives_the_host_no_privilege_and_no_device)
{
	assert_output(run("changes 'cp a su; chmod 6755 su; mkdir -m 2755 d;"
			  " mknod dev c 1 3' --user 0;"
			  "runsbx apply ../c.tar 2>&1 >/dev/null | short; stat -c %a su d;"
			  " test ! -e dev"),
		      "runsbx: left out dev: the host gets no device, pipe or socket\n755\n755\n");
}

Test(apply, lets_no_archive_write_outside)
{
	assert_output(run("mkdir ../out; ln -s ../out door;"
			  " tar_of() { python3 -c 'import sys, tarfile\n"
			  "with tarfile.open(\"../h.tar\", \"w\") as tar:\n"
			  "  for word in sys.argv[1:]:\n    name, kind, link = word.split(\",\");"
			  " member = tarfile.TarInfo(name)\n"
			  "    member.type, member.linkname = kind.encode(), link;"
			  " tar.addfile(member)' \"$@\";"
			  "  refused runsbx apply ../h.tar --force | grep -v ^runsbx: || :; };"
			  " state >../before; tar_of $PWD/../out/f,0,; tar_of $PWD/door/f,0,;"
			  " tar_of $PWD/l,2,../out $PWD/l/f,0,; tar_of $PWD/h,1,$PWD/a;"
			  " tar_of $PWD/ok,0, $PWD/door/deep/f,0,; state | cmp - ../before;"
			  " ls ../out"),
		      "");
}

Test(apply, takes_a_foreign_tar_but_overwrites_only_by_force)
{
	assert_output(run("echo theirs >a; echo new >n; touch .wh.b;"
			  " tar -cf ../f.tar -C / ${PWD#/}/a ${PWD#/}/n  ${PWD#/}/.wh.b;"
			  " rm n .wh.b; echo ours >a; runsbx diff ../f.tar | short;"
			  "refused runsbx apply ../f.tar | grep -c '2 conflicts';"
			  " runsbx apply -q ../f.tar --only n; cat a n;"
			  " runsbx apply -q --force ../f.tar; cat a; ls"),
		      "M a\nD b\nA n\n1\nours\nnew\ntheirs\na\nn\nsrc\n");
}

Test(apply, changes_nothing_for_a_cut_archive_or_a_failed_write)
{
	assert_output(run("changes 'echo new >a; rm b; head -c 3000000 /dev/urandom >src/big';"
			  " state >../before; head -c 2000000 ../c.tar >../cut.tar;"
			  " refused runsbx apply ../cut.tar | grep -c cut;"
			  "refused runsbx apply ../c.tar --disk 1M | grep -c -e --disk;"
			  "chmod 555 src; refused runsbx apply ../c.tar | grep -c denied;"
			  " chmod 755 src;"
			  "runsbx run s --idle-timeout 2m --detach --import-tar ../c.tar;"
			  " trap 'runsbx delete s --force' EXIT; (ulimit -f 1000;"
			  " refused runsbx apply s | short); state | cmp - ../before"),
		      "1\n1\n1\n"
		      "runsbx: cannot write src/big: File too large, so nothing was applied;"
		      " mend that, or narrow it with --only\n");
}

/* The same edits are made in a plain folder, which the sandbox and the host must both match. */
Test(apply, carries_random_edits_to_the_host_step_by_step)
{
	const char *seeds = getenv("APPLY_SEEDS");

	assert_output(
		run(xasprintf(
			"edits=\"python3 -IS $SOURCE/test/e2e/random_edits.py\"; top=$PWD;"
			"trap 'runsbx delete -q --force s 2>/dev/null || :' EXIT;"
			"for seed in %s; do mkdir $top/$seed $top/plain$seed; cd $top/$seed;"
			"  $edits $seed 80 >/dev/null; cp -a . ../plain$seed;"
			" runsbx run s --idle-timeout 2m --detach;  for step in 1 2 3 4;"
			" do (cd ../plain$seed; $edits $seed.$step 40) >../expected;"
			"    runsbx exec s -- $edits $seed.$step 40 | diff - ../expected;"
			"    runsbx apply -q s; $edits 0 0 | diff - ../expected; runsbx diff s;"
			" done;  runsbx delete s --force; done",
			seeds ? seeds : "21 30")),
		"");
}
