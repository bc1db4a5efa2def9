import warpcheck.Gpu;

/** Objects, locks and exceptions on the GPU: many transfers between a few accounts. */
public final class Bank {
    private Bank() {}

    static final class Overdrawn extends Exception {
        private static final long serialVersionUID = 1;
    }

    static final class Account {
        private long balance = 1000;

        synchronized void add(long amount) throws Overdrawn {
            if (balance + amount < 0) {
                throw new Overdrawn();
            }
            balance += amount;
        }
    }

    public static void main(String[] arguments) {
        Account[] accounts = new Account[100];
        java.util.Arrays.setAll(accounts, index -> new Account());
        int[] refused = new int[1];
        Gpu.forEach(100_000, transfer -> {
            try {
                accounts[transfer % 97].add(-transfer % 50);
                accounts[transfer % 100].add(transfer % 50);
            } catch (Overdrawn overdrawn) {
                Gpu.atomicAdd(refused, 0, 1);
            }
        });
        long total = java.util.Arrays.stream(accounts).mapToLong(account -> account.balance).sum();
        System.out.println("the accounts hold " + total + "; " + refused[0] + " transfers were refused");
    }
}
