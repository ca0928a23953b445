#!/bin/bash
# Makes, in the current folder, the files that the examples in the docs speak of.
set -eu

mkdir -p out corpus data tool/DEBIAN
echo 'print(6 * 7)' >analysis.py
echo 'int main(void) { return 0; }' >x.c
printf 'all test deploy:\n\techo $@\n' >Makefile
for script in job crawl index install.sh next-step; do
	printf '#!/bin/sh\necho "%s"\n' "$script" >"$script"
	chmod +x "$script"
done
cat >package.json <<'END'
{"name": "app", "scripts": {"test": "true", "dev": "true", "build": "touch dist/a",
                            "start": "python3 -m http.server 3000"}}
END
echo '{"name": "app", "lockfileVersion": 3, "packages": {"": {"name": "app"}}}' >package-lock.json
printf '%s=false\n' audit fund update-notifier >.npmrc
printf '%s\n' 'Package: tool' 'Version: 1' 'Architecture: all' 'Maintainer: none' \
	'Description: an example' >tool/DEBIAN/control
dpkg-deb --build tool >/dev/null
