/* Workers take jobs from a queue, and report each on a channel that came with it. */
#ifndef WORKERS
#define WORKERS 2
#endif
#define JOBS 3

mtype = { job, done };
chan queue = [2] of { mtype, byte, chan };
byte finished;

inline count(total) {
#ifdef CARELESS
  byte seen = total;
  total = seen + 1
#else
  total++
#endif
}

proctype Worker() {
  byte number;
  chan reply;
end:
  do
  :: queue?job(number, reply) ->
     printf("worker %d takes job %d\n", _pid, number);
     count(finished);
     reply!done
  od
}

init {
  chan replies = [JOBS] of { mtype };
  byte i;
  atomic { for (i : 1 .. WORKERS) { run Worker() } }
  for (i : 1 .. JOBS) { queue!job(i, replies) }
  for (i : 1 .. JOBS) { replies?done }
  assert(finished == JOBS)
}

ltl all_finish { <> (finished == JOBS) }
