import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;

/** Threads that move money between accounts and make garbage, until the file "go" is there. */
public class Ledger {
    static final long[] accounts = new long[1000];
    static final AtomicLong moves = new AtomicLong();
    static volatile Object garbage;

    static Object work() throws Exception {
        while (!Files.exists(Path.of("go"))) {
            long move = moves.incrementAndGet();
            synchronized (accounts) {
                accounts[(int) (move % 1000)] -= move;
                garbage = new byte[20000];
                accounts[(int) (move * 7 % 1000)] += move;
            }
            Thread.sleep(1);
        }
        return null;
    }

    public static void main(String[] words) throws Exception {
        var pool = Executors.newFixedThreadPool(4);
        Arrays.fill(accounts, 5);
        for (int i = 0; i < 4; i++) pool.submit(Ledger::work);
        Files.createFile(Path.of("ready"));
        pool.shutdown();
        pool.awaitTermination(1, TimeUnit.HOURS);
        System.gc();
        try {
            garbage = null;
            garbage.hashCode();
        } catch (NullPointerException expected) {
            int status = new ProcessBuilder("sh", "-c", "exit 4").start().waitFor();
            System.out.println("java " + Arrays.stream(accounts).sum() + " " + status);
        }
    }
}
