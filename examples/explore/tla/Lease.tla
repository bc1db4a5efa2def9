------------------------------- MODULE Lease -------------------------------
(* Clients hold a lease in turn, and write to a store while they believe   *)
(* that they hold it.  A lease can expire without its holder noticing, so  *)
(* the store must refuse a write whose token is older than one it has seen. *)
EXTENDS Naturals, Sequences

CONSTANTS Clients, MaxToken, Fenced, Nobody

VARIABLES holder, issued, token, inFlight, log
vars == <<holder, issued, token, inFlight, log>>

Init == /\ holder = Nobody
        /\ issued = 0
        /\ token = [c \in Clients |-> 0]
        /\ inFlight = {}
        /\ log = <<>>

Acquire(c) == /\ holder = Nobody /\ token[c] = 0 /\ issued < MaxToken
              /\ holder' = c
              /\ issued' = issued + 1
              /\ token' = [token EXCEPT ![c] = issued']
              /\ UNCHANGED <<inFlight, log>>

Expire == /\ holder # Nobody
          /\ holder' = Nobody
          /\ UNCHANGED <<issued, token, inFlight, log>>

Send(c) == /\ token[c] > 0
           /\ inFlight' = inFlight \cup {[from |-> c, token |-> token[c]]}
           /\ token' = [token EXCEPT ![c] = 0]
           /\ UNCHANGED <<holder, issued, log>>

IsStale(write) == log # <<>> /\ write.token < log[Len(log)]

Deliver == \E write \in inFlight :
             /\ inFlight' = inFlight \ {write}
             /\ log' = IF Fenced /\ IsStale(write) THEN log ELSE Append(log, write.token)
             /\ UNCHANGED <<holder, issued, token>>

Next == Expire \/ Deliver \/ \E c \in Clients : Acquire(c) \/ Send(c)

Spec == /\ Init /\ [][Next]_vars
        /\ WF_vars(Deliver) /\ \A c \in Clients : WF_vars(Send(c))

InOrder == \A i \in 2..Len(log) : log[i - 1] < log[i]

NewestIsWritten == issued = MaxToken ~> \E i \in DOMAIN log : log[i] = MaxToken
=============================================================================
