#!/bin/bash
set -euo pipefail

for n in 1 2 3 4; do
	echo "int part$n(void) { return $n; }" >"part$n.c"
done
echo 'int part1(void), part4(void); int main(void) { return part1() + part4() != 5; }' >main.c
cat >Makefile <<'MAKE'
.RECIPEPREFIX = >
check: program
> ./program
> $(MAKE) left right
program: main.o libparts.a
> $(CC) -o $@ $^
libparts.a: part1.o part2.o part3.o part4.o
> $(AR) rcs $@ $^
# Neither can end alone, so the job server must let both run.
left:
> echo met >meeting
right:
> cat meeting >met
MAKE
mkfifo meeting

make -s -j2
[[ $(<met) == met ]]
make -q program

touch -d @1000000000 part2.o
[[ $(make -j2 program | grep -c -- ' -c ') == 1 ]]

echo 'done'
