/** Calls one method until it has been compiled and has run for a while. */
public class Hot {
    static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    public static void main(String[] arguments) {
        System.out.println(fibonacci(39));
    }
}
