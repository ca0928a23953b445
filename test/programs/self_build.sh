#!/bin/bash
set -euo pipefail

make -s -j2 -C "$(dirname "$0")/../.." BUILD="$PWD/build" CFLAGS=-O0
[[ $(build/bin/runsbx --version) == runsbx* && -x build/libexec/runsbx/runsbx-sentry ]]

echo 'done'
