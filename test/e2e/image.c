/* --rootfs, and the cache of unpacked images. */
#include "test/e2e/script.h"

#define PRELUDE                                                                 \
	"image() { python3 $SOURCE/test/e2e/make_image.py \"$@\"; };"           \
	"members() { printf '%s\\n' \"$@\"; }; cache=~/.cache/runsbx/images-1;" \
	"entries() { ls $cache | grep -cv link || :; };"

static struct process *run(const char *script)
{
	return process_finish(process_start(
		host_script(unprivileged_user(), xasprintf("%s%s", PRELUDE, script))));
}

Test(image, a_folder_is_the_root_and_stays_unchanged)
{
	assert_output(run("members 'etc/passwd 0 644 0 app:x:1234:1234::/srv:/bin/sh' 'srv 5 755"
			  " 0' |  image tar a.tar; mkdir root; tar -xf a.tar -C root;"
			  " echo shared >note;"
			  "runsbx --rootfs root --user app --mount src=.,dst=/mnt/in,ro -- sh -c"
			  " '  ls /; cat /mnt/in/note; echo $PWD $HOME $USER $PATH;"
			  " touch /srv/new /dev/null;  readlink /proc/self/exe;"
			  " grep -c localhost /etc/hosts'; ls root root/etc root/srv"),
		      "bin\ndev\netc\nmnt\nproc\nsrv\nsys\nshared\n/ /srv app"
		      " /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\n"
		      "/bin/busybox\n2\nroot:\nbin\netc\nsrv\n\nroot/etc:\npasswd\n\n"
		      "root/srv:\n");
}

Test(image, a_folder_hides_credentials_by_either_path)
{
	assert_output(run("members '.ssh/key 0 600 0' 'root/.aws/key 0 600 0' 'a.pem 0 600 0' 'b"
			  " 0 600 0'  'c 0 600 0' 'etc/shadow 0 600 0' | image tar a.tar;"
			  " tar -xf a.tar -C ~;"
			  "runsbx --rootfs ~ --hide '*.pem' --hide ~/b -- find / -xdev -type f |"
			  "  grep -v hosts | sort; runsbx explain --rootfs ~ path /.ssh/key || :"),
		      "/bin/busybox\n/c\ndeny (hidden by default: SSH keys)\n");
}

Test(image, a_tar_keeps_owners_modes_and_devices_off_the_host)
{
	assert_output(run("members 'x/su 0 4755 0 a' 'x/again 1 0 0 x/su' 'x/locked 0 0 7"
			  " secret' 'x/d 5 2070 8'  'x/d/in 0 644 65534' 'x/null 3 666 0 1:3'"
			  " 'x/pipe 6 620 9' 'x/to 2 777 5 su'  'etc/shadow 0 640 0'"
			  " 'root/.ssh/key 0 600 0' | image tar a.tar; gzip -1 a.tar;"
			  "runsbx --rootfs a.tar.gz --user 0 -- sh -c 'cd /x; cat locked;"
			  " find . -type c;  stat -c \"%n %A %u:%g %t:%T %Y\" * d/in /etc/shadow;"
			  " stat -c %h su; ls -A /root';"
			  "runsbx --rootfs a.tar.gz -- cat /x/locked 2>&1 || :;"
			  "find $cache ! -type l -perm /7077 -o ! -type f,d,l"),
		      "secret\n./null\nagain -rwsr-xr-x 0:0 0:0 1000000000\n"
		      "d d---rws--- 8:8 0:0 1000000000\n"
		      "locked ---------- 7:7 0:0 1000000000\n"
		      "null crw-rw-rw- 0:0 1:3 1000000000\n"
		      "pipe prw--w---- 9:9 0:0 1000000000\nsu -rwsr-xr-x 0:0 0:0 1000000000\n"
		      "to lrwxrwxrwx 5:5 0:0 1000000000\n"
		      "d/in -rw-r--r-- 65534:65534 0:0 1000000000\n"
		      "/etc/shadow -rw-r----- 0:0 0:0 1000000000\n2\n"
		      "cat: can't open '/x/locked': Permission denied\n");
}

Test(image, extended_attributes_are_the_images)
{
	assert_output(run("members 'f 0 644 0 value' 'lib 2 777 0 usr/lib' 'lib64 2 777 0"
			  " usr/lib64' |  image tar a.tar;"
			  " runsbx --rootfs a.tar --mount src=/usr,dst=/usr,ro -- "
			  " /usr/bin/python3 -c 'import os;"
			  " print(os.getxattr(\"/f\", \"user.a\"))'"),
		      "b'value'\n");
}

Test(image, layers_stack_alike_in_every_container_format)
{
	assert_output(
		run("layers() { members 'x/gone/a 0 644 0' 'x/opaque/old 0 644 0'"
		    " 'x/opaque/d/old 0 644 0'  'x/swap/a 0 644 0' 'x/kept 0 644 0 old'"
		    " 'via 2 777 0 /x' --  'x/.wh.gone 0 0 0' 'x/opaque/d/new 0 644 0'"
		    " 'x/opaque/.wh..wh..opq 0 0 0'  'x/swap 0 644 0' 'via/kept 0 644 0"
		    " new' 'x/.wh.kept 0 0 0'; };"
		    "config='{\"config\": {\"Env\": [\"A=image\", \"B=image\","
		    " \"SCRATCH\", \"PATH=/bin\"],  \"WorkingDir\": \"/app/made\"}}';"
		    "layers | image oci layout v1 \"$config\";"
		    " tar -czf layout.tgz -C layout .;"
		    "layers | image docker saved.tar example/app:v1 \"$config\";"
		    "for root in layout layout.tgz:v1 saved.tar saved.tar:app:v1;"
		    " do  runsbx --rootfs $root -e B=flag -- sh -c 'echo $A $B ${SCRATCH-}"
		    " $PATH $PWD    $(cat /x/kept) $(find /x -type f | sort)';"
		    " done | uniq -c; runsbx --rootfs layout -w /x -- sh -c pwd;"
		    "test $(runsbx --rootfs layout --share . -- sh -c pwd) = $PWD"),
		"      4 image flag /bin /app/made new /x/kept /x/opaque/d/new /x/swap\n/x\n");
}

Test(image, a_layout_of_several_needs_a_name)
{
	assert_output(run("members 'f 0 644 0 one' | image oci l one;"
			  " members 'f 0 644 0 two' | image oci l two;"
			  "runsbx --rootfs l:two -- cat /f; runsbx --rootfs l:one -- cat /f;"
			  "refused runsbx --rootfs l -- sh;"
			  " refused runsbx --rootfs l:three -- sh;"
			  "members | image oci arm x '{\"architecture\": \"arm64\"}';"
			  "refused runsbx --rootfs arm -- sh"),
		      "two\none\nrunsbx: --rootfs l: it holds several images;"
		      " write --rootfs PATH:NAME, with one of one, two\n"
		      "runsbx: --rootfs l:three: it holds no image for x86-64 Linux named"
		      " 'three'; write --rootfs PATH:NAME, with one of one, two\n"
		      "runsbx: --rootfs arm: it is for linux/arm64;"
		      " get the one for linux/amd64\n");
}

Test(image, every_blob_is_checked_against_its_digest)
{
	assert_output(run("members 'f 0 644 0 sound' | image oci l; for blob in l/blobs/sha256/*;"
			  " do  cp $blob saved; echo >>$blob; refused runsbx --rootfs l -- sh;"
			  " mv saved $blob; done | grep -c 'does not match its digest';"
			  "members 'f 0 644 0 sound' | image docker a.tar;"
			  " sed -i s/sound/wrong/ a.tar;"
			  "refused runsbx --rootfs a.tar -- sh | grep -c digest; entries"),
		      "4\n1\n0\n");
}

Test(image, no_member_leads_out_of_the_cache)
{
	assert_output(run("mkdir out; echo host >out/f;"
			  " members \"$PWD/out 5 755 0\" \"l 2 777 0 $PWD/out\"  'l/new 0 644 0'"
			  " 'up 2 777 0 ../../../../../../work' 'work 5 755 0' 'up/new 0 644 0' "
			  " 'l/.wh.f 0 0 0' | image tar a.tar;"
			  "runsbx --rootfs a.tar -- sh -c 'ls /work; ls /l/';"
			  "members '../new 0 644 0' | image tar b.tar;"
			  "members \"l 2 777 0 $PWD/out\" 'h 1 0 0 l/f' | image tar c.tar;"
			  "for tar in b.tar c.tar;"
			  " do refused runsbx --rootfs $tar -- sh | grep -c '^[rs]'; done;"
			  "ls . out; stat -c %h out/f; entries"),
		      "new\nnew\n1\n1\n.:\na.tar\nb.tar\nc.tar\nout\n\nout:\nf\n1\n1\n");
}

Test(image, a_cut_or_oversized_tar_is_refused_and_leaves_nothing)
{
	assert_output(run("members | image tar a.tar; head -c 1000000 a.tar >cut.tar;"
			  "refused runsbx --rootfs cut.tar -- sh | grep -c 'cut short';"
			  "refused runsbx --rootfs a.tar --disk 1M -- sh;"
			  "refused env RUNSBX_CACHE_SIZE=1M runsbx --rootfs a.tar -- sh;"
			  "refused runsbx --rootfs missing -- sh | grep -c 'No such file';"
			  " entries"),
		      "1\nrunsbx: --rootfs a.tar: it unpacks to more than --disk allows;"
		      " raise that\n"
		      "runsbx: --rootfs a.tar: it unpacks to more than RUNSBX_CACHE_SIZE"
		      " allows; raise that\n1\n0\n");
}

Test(image, is_unpacked_once_however_many_start_and_again_once_changed)
{
	assert_output(run("members 'f 0 644 0 one' | image tar a.tar; { for n in 1 2 3 4 5 6;"
			  " do runsbx --rootfs a.tar -- cat /f & done; wait; } | uniq -c;"
			  "echo cached >$(echo $cache/*/root/f | cut -d' ' -f1);"
			  " cp a.tar copy.tar; runsbx --rootfs copy.tar -- cat /f; entries;"
			  /* With no helper to start, only the cache can serve. */
			  "from=$(dirname $(command -v runsbx))/..; mkdir -p bin libexec/runsbx;"
			  "cp $from/bin/runsbx bin;"
			  " cp $from/libexec/runsbx/runsbx-sentry libexec/runsbx;"
			  "bin/runsbx --rootfs a.tar -- cat /f; runsbx -- ls -A ~/.cache;"
			  "members 'f 0 644 0 two' | image tar a.tar;"
			  " runsbx --rootfs a.tar -- cat /f"),
		      "      6 one\ncached\n1\ncached\ntwo\n");
}

Test(image, the_remains_of_a_killed_unpack_are_never_used)
{
	assert_output(run("members 'f 0 644 0 whole' | image tar a.tar; runsbx prune -q;"
			  "part=$cache/$(sha256sum a.tar | cut -c-64).part;"
			  "mkdir -p $part/root/half $cache/other.part/root;"
			  "runsbx --rootfs a.tar -- sh -c 'cat /f; test ! -e /half'; entries"),
		      "whole\n1\n");
}

Test(image, the_cache_is_bounded_and_spares_what_is_in_use)
{
	assert_output(run("for n in a b c; do members \"f 0 644 0 $n\" | image tar $n.tar; done;"
			  "export RUNSBX_CACHE_SIZE=$(($(stat -c %s a.tar) * 5 / 2));"
			  "for n in a b a c; do runsbx --rootfs $n.tar -- sh -c :; done;"
			  "cat $cache/*/root/f | sort -u; mkfifo go;"
			  "runsbx --rootfs a.tar -- sh -c 'echo up; read x;"
			  " cat /f' <>go |  { read up; runsbx prune | sed 's/ ([^)]*)//g';"
			  " echo >go; cat; }; runsbx prune -q; ls -A $cache"),
		      "a\nc\nremoved 1 image, kept 1 in use\na\n");
}
