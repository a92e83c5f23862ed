/** Calls one method until it has been compiled and more than one window has closed. */
public class Hot {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] arguments) {
        for (long end = System.nanoTime() + 1_300_000_000L; System.nanoTime() < end;) {
            fibonacci(30);
        }
    }
}
