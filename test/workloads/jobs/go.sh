#!/bin/sh
# A static Go program makes its own system calls, and preempts its threads with signals.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cat >main.go <<'END'
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	sums := make(chan int)
	for worker := 0; worker < 8; worker++ {
		go func(name string) {
			must(0, os.WriteFile(name, []byte(name), 0o644))
			sum := 0
			for n := 0; n < 30_000_000; n++ {
				sum += n % 7
			}
			sums <- sum
		}(fmt.Sprint("part-", worker))
	}
	total := 0
	for worker := 0; worker < 8; worker++ {
		total += <-sums
	}
	fmt.Println(total, must(filepath.Glob("part-*")))

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		peer := must(listener.Accept())
		must(peer.Write(must(exec.Command("cat", "part-3").Output())))
		peer.Close()
	}()
	fmt.Println(string(must(io.ReadAll(must(net.Dial("tcp", listener.Addr().String()))))))
}
END
CGO_ENABLED=0 go build -o program main.go
readelf --program-headers program >headers
if grep INTERP headers >&2; then
	exit 1
fi
./program
