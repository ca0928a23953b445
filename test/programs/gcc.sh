#!/bin/bash
set -euo pipefail

echo 'int answer(void) { return 42; }' >answer.c
cat >main.c <<'C'
#include <stdio.h>
int answer(void);
int main(void) { return printf("%d\n", answer()) < 0; }
C

gcc -O2 main.c answer.c
[[ $(./a.out) == 42 ]]

gcc -static -o static main.c answer.c
[[ $(./static) == 42 ]]

gcc -shared -fPIC -o libanswer.so answer.c
gcc -o shared main.c -L. -lanswer -Wl,-rpath,\$ORIGIN
[[ $(./shared) == 42 ]]

echo 'done'
