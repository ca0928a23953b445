#!/bin/bash
# For the setup lines of examples: each of these stands in for something that a reader would have.
# shellcheck disable=SC2317 # The inner functions are called by the examples.

# A TLS server on loopback, which wants the token and has the repository.
github() {
	mkdir -p ~/site/me
	echo me >~/site/user
	git init -q --bare ~/site/me/private.git
	git -C ~/site/me/private.git update-server-info
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=github.com \
		-addext subjectAltName=DNS:github.com,DNS:api.github.com \
		-keyout ~/site.key -out ~/site.pem 2>/dev/null
	exec 9< <(cd ~/site && exec timeout 60 python3 "$STAND_INS/tls_site.py" ~/site.pem ~/site.key)
	# shellcheck disable=SC2064 # It is this process that is to be ended.
	trap "kill $!" EXIT
	read -r _ <&9
	runsbx() {
		command runsbx --ca-file ~/site.pem --add-host github.com=127.0.0.1 \
			--add-host api.github.com=127.0.0.1 "$@"
	}
}

# Work to look at, and a person who declines a review.
results() {
	mkdir -p dist src
	printf '#!/bin/sh\necho new >>x.c\n' >codemod
	chmod +x codemod
	runsbx run job --detach -- ./codemod
	runsbx wait job
	runsbx --export-tar job.tar -- touch src/new
	runsbx() {
		if [ "$1" != --review ]; then
			command runsbx "$@"
			return
		fi
		while echo n; do sleep 0.2; done | script -qec "runsbx $*" /dev/null
	}
}

# A connection that waits. Its id and its time left are the example's.
waiting_request() {
	runsbx run build --detach --ask-net --add-host example.com=127.0.0.1 -- \
		curl -s https://example.com
	until request=$(runsbx approvals | awk '/example/ { print $1 }') && [ "$request" ]; do
		sleep 0.05
	done
	runsbx() {
		command runsbx "${@/3fa9c1-1/$request}" | sed "s/$request/3fa9c1-1/; s/[0-9]*s left/52s left/"
	}
}

# Two sandboxes, whose process ids and times are the example's.
two_sandboxes() {
	runsbx run job --detach -- make -f missing 2>/dev/null
	runsbx wait job || true
	runsbx run work --detach
	runsbx() {
		command runsbx "$@" | sed -E 's/ -f missing//
			/^job/s/[0-9]+ +20[^ ]*/4107     2026-12-25T09:30:12Z/
			/^work/s/[0-9]+ +20[^ ]*/4211     2026-12-25T09:31:40Z/'
	}
}

# BusyBox, as an image and as a folder.
images() {
	local root=~/chroots/bookworm

	mkdir -p "$root"/{bin,etc}
	cp "$(command -v busybox)" "$root/bin"
	for name in sh cat ls; do ln -s busybox "$root/bin/$name"; done
	echo root:x:0:0::/:/bin/sh >"$root/etc/passwd"
	echo 12 >"$root/etc/debian_version"
	printf '#!/bin/sh\n' >configure
	chmod +x configure
	docker() { tar -C ~/chroots/bookworm -c .; }
}
