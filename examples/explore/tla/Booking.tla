------------------------------ MODULE Booking ------------------------------
(* Clerks sell seats.  Each looks for a free one, and later takes it.      *)
EXTENDS Integers

CONSTANTS Clerks, Seats
VARIABLES free, hasLooked

Init == free = Seats /\ hasLooked = {}

Look(c) == /\ c \notin hasLooked /\ free > 0
           /\ hasLooked' = hasLooked \cup {c}
           /\ UNCHANGED free

Sell(c) == /\ c \in hasLooked
           /\ free' = free - 1
           /\ hasLooked' = hasLooked \ {c}

Cancel == free < Seats /\ free' = free + 1 /\ UNCHANGED hasLooked

Next == Cancel \/ \E c \in Clerks : Look(c) \/ Sell(c)

NotOverbooked == free >= 0
=============================================================================
