import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/** Locks: transfers between accounts, each under the locks of both. */
public class Ledger extends Bench {
    static final class Account {
        final Lock lock = new ReentrantLock();
        long balance;
        int entries;

        void post(long amount) {
            balance += amount;
            entries++;
        }
    }

    public Ledger() {}

    @Override
    Object run(Loop loop) {
        Account[] accounts = new Account[Math.max(2, scaled(100_000))];
        Arrays.setAll(accounts, index -> new Account());
        loop.forEach(scaled(40_000_000), index -> {
            SplittableRandom random = new SplittableRandom(index);
            int from = random.nextInt(accounts.length);
            int to = random.nextInt(accounts.length);
            Lock first = accounts[Math.min(from, to)].lock;
            Lock second = accounts[Math.max(from, to)].lock;
            first.lock();
            second.lock();
            try {
                accounts[from].post(-index % 100);
                accounts[to].post(index % 100);
            } finally {
                second.unlock();
                first.unlock();
            }
        });
        return Arrays.stream(accounts).mapToLong(account -> 31 * account.balance + account.entries).toArray();
    }
}
