/* Two transfers, in opposite directions. Each locks both accounts. */
bool locked[2];
byte balance[2] = 1;

inline lock(account) { atomic { !locked[account] -> locked[account] = true } }

active [2] proctype Transfer() {
  byte from = _pid, to = 1 - _pid;
  lock(from); lock(to);
  balance[from]--; balance[to]++;
  assert(balance[0] + balance[1] == 2);
  locked[from] = false; locked[to] = false
}
