#!/bin/sh
# A virtual environment, and pip installing and removing a wheel with a command in it.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

info=greeter-1.0.dist-info
mkdir $info
printf 'def main():\n    print("hello from a wheel")\n' >greeter.py
printf 'Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n' >$info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
printf '[console_scripts]\ngreet = greeter:main\n' >$info/entry_points.txt
printf '%s,,\n' greeter.py $info/* $info/RECORD >RECORD
mv RECORD $info
python3 -m zipfile --create greeter-1.0-py3-none-any.whl greeter.py $info
rm -r greeter.py $info

python3 -m venv env
env/bin/pip install --quiet --no-index --find-links . greeter
env/bin/greet
env/bin/pip freeze
env/bin/pip uninstall --quiet --yes greeter
ls env/bin
