---- MODULE Naturals ----
Nat == NATIVE
a + b == NATIVE
a - b == NATIVE
a * b == NATIVE
a ^ b == NATIVE
a < b == NATIVE
a > b == NATIVE
a <= b == NATIVE
a >= b == NATIVE
a % b == NATIVE
a \div b == NATIVE
a .. b == NATIVE
====
---- MODULE Integers ----
EXTENDS Naturals
Int == NATIVE
-. a == NATIVE
====
---- MODULE Reals ----
EXTENDS Integers
Real == NATIVE
Infinity == NATIVE
a / b == NATIVE
====
---- MODULE Sequences ----
LOCAL INSTANCE Naturals
LOCAL FoldLeft(op(_, _), first, s) == NATIVE
Seq(S) == NATIVE
Len(s) == NATIVE
s \o t == NATIVE
Append(s, e) == NATIVE
Head(s) == NATIVE
Tail(s) == NATIVE
SubSeq(s, m, n) == NATIVE
SelectSeq(s, Test(_)) == FoldLeft(LAMBDA kept, e : IF Test(e) THEN Append(kept, e) ELSE kept, <<>>, s)
====
---- MODULE FiniteSets ----
IsFiniteSet(S) == NATIVE
Cardinality(S) == NATIVE
====
---- MODULE TLC ----
LOCAL AssertionFails(out) == NATIVE
d :> e == NATIVE
f @@ g == NATIVE
Print(out, value) == NATIVE
PrintT(out) == Print(out, TRUE)
Assert(condition, out) == IF condition THEN TRUE ELSE AssertionFails(out)
JavaTime == NATIVE
TLCGet(i) == NATIVE
TLCSet(i, value) == NATIVE
Permutations(S) == NATIVE
SortSeq(s, Before(_, _)) == NATIVE
RandomElement(S) == NATIVE
Any == NATIVE
ToString(value) == NATIVE
TLCEval(value) == value
====
---- MODULE Bags ----
LOCAL INSTANCE Naturals
LOCAL FoldLeft(op(_, _), first, s) == NATIVE
LOCAL SetToSeq(S) == NATIVE
LOCAL Total(S, Count(_)) == FoldLeft(LAMBDA sum, e : sum + Count(e), 0, SetToSeq(S))
IsABag(B) == \A e \in DOMAIN B : B[e] \in Nat \ {0}
BagToSet(B) == DOMAIN B
SetToBag(S) == [e \in S |-> 1]
BagIn(e, B) == e \in DOMAIN B
EmptyBag == <<>>
CopiesIn(e, B) == IF e \in DOMAIN B THEN B[e] ELSE 0
A (+) B == [e \in DOMAIN A \cup DOMAIN B |-> CopiesIn(e, A) + CopiesIn(e, B)]
A (-) B == [e \in {d \in DOMAIN A : A[d] > CopiesIn(d, B)} |-> A[e] - CopiesIn(e, B)]
A \sqsubseteq B == \A e \in DOMAIN A : A[e] <= CopiesIn(e, B)
BagUnion(S) == FoldLeft(LAMBDA all, B : all (+) B, <<>>, SetToSeq(S))
BagCardinality(B) == Total(DOMAIN B, LAMBDA e : B[e])
BagOfAll(F(_), B) ==
  [image \in {F(e) : e \in DOMAIN B} |-> Total({e \in DOMAIN B : F(e) = image}, LAMBDA e : B[e])]
SubBag(B) ==
  FoldLeft(LAMBDA bags, e : bags \cup {A (+) [d \in {e} |-> n] : A \in bags, n \in 1..B[e]},
           {<<>>}, SetToSeq(DOMAIN B))
====
---- MODULE Randomization ----
LOCAL INSTANCE Naturals
LOCAL INSTANCE FiniteSets
RandomSubset(k, S) == NATIVE
RandomSetOfSubsets(k, n, S) ==
  {{e \in S : \E draw \in RandomSubset(1, 1..Cardinality(S)) : draw <= n} : i \in 1..k}
====
