#!/bin/sh
# Chromium takes a screenshot of a page that is served beside it and painted by a script.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

if ! chromium --version >/dev/null 2>&1; then
	echo "there is no working chromium on PATH" >&2
	exit 77
fi

mkdir site
echo '{"text": "Fetched over loopback", "colour": "#00a050"}' >site/data.json
cat >site/index.html <<'END'
<!doctype html>
<body style="margin: 0; font: 32px DejaVu Sans; color: white">
<div style="height: 100px; background: #2050c0">Served from 127.0.0.1</div>
<div style="height: 400px; background: red" id="box">The script did not run</div>
<script>
const request = new XMLHttpRequest();
request.open("GET", "data.json", false);
request.send();
const data = JSON.parse(request.responseText);
box.textContent = data.text;
box.style.background = data.colour;
</script>
END
python3 -m http.server --bind 127.0.0.1 --directory site 8000 >&2 &
server=$!
await curl -fs http://127.0.0.1:8000/

# Chromium's own sandbox needs namespaces, which a guest cannot make.
chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run --hide-scrollbars \
	--disable-background-networking --disable-component-update --disable-sync \
	--host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir="$PWD/profile" \
	--window-size=640,400 --screenshot=screenshot.png http://127.0.0.1:8000/ >&2
kill $server

python3 - <<'END'
from PIL import Image
picture = Image.open("screenshot.png").convert("RGB")
colours = [picture.getpixel((600, y)) for y in (80, 180)]
print(picture.size, colours)
assert colours == [(0x20, 0x50, 0xc0), (0x00, 0xa0, 0x50)]
END
artifact screenshot.png
