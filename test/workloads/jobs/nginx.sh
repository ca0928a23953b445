#!/bin/sh
# nginx as a daemon with two workers: sendfile, a proxy to a Unix socket, and a reload.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

configure() {
	cat >nginx.conf <<-END
		worker_processes 2;
		pid nginx.pid;
		events {}
		http {
			sendfile on;
			access_log access.log;
			client_body_temp_path temp;
			fastcgi_temp_path temp;
			proxy_temp_path temp;
			scgi_temp_path temp;
			uwsgi_temp_path temp;
			server {
				listen 127.0.0.1:8080;
				listen [::1]:8080;
				root site;
				location /version { return 200 "$1 for \$remote_addr\n"; }
				location /proxied/ { proxy_pass http://unix:$PWD/nginx.sock:/; }
			}
			server {
				listen unix:$PWD/nginx.sock;
				root site;
			}
		}
	END
}

control() { nginx -p "$PWD" -c nginx.conf -e stderr "$@"; }
get() { curl --fail --silent --show-error "$@"; }
reloaded() { get http://127.0.0.1:8080/version | grep second; }

mkdir site
seq 500000 >site/large
configure first
control

get http://127.0.0.1:8080/version 'http://[::1]:8080/version'
for path in large proxied/large; do
	get --output copy "http://127.0.0.1:8080/$path"
	cmp site/large copy
	cksum <copy
done
get --unix-socket nginx.sock --range 0-5 http://localhost/large
curl --silent --output /dev/null --write-out '%{http_code}\n' http://127.0.0.1:8080/absent

configure second
control -s reload
await reloaded
control -s quit
await test ! -e nginx.pid
curl --silent http://127.0.0.1:8080/ || echo "after quitting: curl status $?"
