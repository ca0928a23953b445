#!/bin/sh
# gdb stops at a breakpoint, prints a backtrace, steps, and changes a variable.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cat >program.c <<'END'
static int triple(int number)
{
	int result = number * 3;

	return result;
}

static int middle(int number)
{
	return triple(number + 1) + 1;
}

int main(void)
{
	return middle(4);
}
END
gcc -g -O0 -o program program.c

cat >commands <<'END'
set print address off
break triple
run
backtrace
next
print result
set variable result = 6
finish
continue
END
gdb -nx -batch -x commands ./program >transcript
sed -e '/libthread_db/d' -e 's/process [0-9]*/process N/' transcript
