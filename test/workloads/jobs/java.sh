#!/bin/sh
# javac and java: threads, files, a socket, a subprocess, and a fault that the JVM handles.
# shellcheck source=common.sh
. "${0%/*}/common.sh"

cat >Main.java <<'END'
import java.net.*;
import java.nio.file.*;
import java.util.stream.*;

public class Main {
	static int recurse(int depth) {
		return recurse(depth + 1) + 1;
	}

	public static void main(String[] arguments) throws Exception {
		System.out.println(LongStream.range(0, 1_000_000).parallel().sum());

		Path file = Files.writeString(Files.createTempFile("sample", null), "b\na\n");
		Process sort = new ProcessBuilder("sort", file.toString()).start();
		sort.getInputStream().transferTo(System.out);
		System.out.println("sort: " + sort.waitFor());

		InetAddress loopback = InetAddress.getLoopbackAddress();
		try (ServerSocket server = new ServerSocket(0, 1, loopback);
		     Socket client = new Socket(loopback, server.getLocalPort());
		     Socket peer = server.accept()) {
			client.getOutputStream().write(42);
			System.out.println(peer.getInetAddress() + ": " + peer.getInputStream().read());
		}
		System.out.println(NetworkInterface.getByInetAddress(loopback).getName());

		try {
			recurse(0);
		} catch (StackOverflowError error) {
			System.out.println(error);
		}
	}
}
END
javac Main.java
java Main
