---- MODULE Folds ----
RECURSIVE FoldChosen(_, _, _, _, _)
LOCAL FoldChosen(op(_, _), base, f(_), choose(_), S) ==
  IF S = {} THEN base
  ELSE LET e == choose(S) IN op(f(e), FoldChosen(op, base, f, choose, S \ {e}))
MapThenFoldSet(op(_, _), base, f(_), choose(_), S) == FoldChosen(op, base, f, choose, S)
====
---- MODULE Functions ----
EXTENDS Integers, Folds
LOCAL INSTANCE FiniteSets
LOCAL FoldLeft(op(_, _), first, s) == NATIVE
LOCAL SetToSeq(S) == NATIVE
Range(f) == {f[key] : key \in DOMAIN f}
Restrict(f, S) == [key \in S |-> f[key]]
RestrictDomain(f, Test(_)) == [key \in {k \in DOMAIN f : Test(k)} |-> f[key]]
RestrictValues(f, Test(_)) == RestrictDomain(f, LAMBDA key : Test(f[key]))
IsRestriction(part, f) == \A key \in DOMAIN part : key \in DOMAIN f /\ part[key] = f[key]
Pointwise(f, g, op(_, _)) == [key \in DOMAIN f |-> op(f[key], g[key])]
Inverse(f, S, T) == [image \in T |-> CHOOSE key \in S : image \notin Range(f) \/ f[key] = image]
AntiFunction(f) == [image \in Range(f) |-> CHOOSE key \in DOMAIN f : f[key] = image]
IsInjective(f) == \A j \in DOMAIN f : \A k \in DOMAIN f \ {j} : f[j] # f[k]
Injection(S, T) == {f \in [S -> T] : IsInjective(f)}
Surjection(S, T) == {f \in [S -> T] : Range(f) = T}
Bijection(S, T) == {f \in Surjection(S, T) : IsInjective(f)}
ExistsInjection(S, T) == Cardinality(S) <= Cardinality(T)
ExistsSurjection(S, T) == Cardinality(S) >= Cardinality(T) /\ (T = {} => S = {})
ExistsBijection(S, T) == Cardinality(S) = Cardinality(T)
FoldFunctionOnSet(op(_, _), base, f, keys) ==
  FoldLeft(LAMBDA result, key : op(f[key], result), base, SetToSeq(keys))
FoldFunction(op(_, _), base, f) == FoldFunctionOnSet(op, base, f, DOMAIN f)
SumFunctionOnSet(f, keys) == FoldFunctionOnSet(+, 0, f, keys)
SumFunction(f) == FoldFunction(+, 0, f)
====
---- MODULE FiniteSetsExt ----
EXTENDS Integers, FiniteSets, Folds, Functions
LOCAL FoldLeft(op(_, _), first, s) == NATIVE
LOCAL SetToSeq(S) == NATIVE
FoldSet(op(_, _), base, S) == FoldLeft(LAMBDA result, e : op(e, result), base, SetToSeq(S))
ReduceSet(op(_, _), S, base) == FoldSet(op, base, S)
SumSet(S) == FoldSet(+, 0, S)
ProductSet(S) == FoldSet(LAMBDA e, product : e * product, 1, S)
MapThenSumSet(f(_), S) == FoldSet(LAMBDA e, sum : f(e) + sum, 0, S)
FlattenSet(S) == UNION S
SymDiff(A, B) == (A \cup B) \ (A \cap B)
Quantify(S, Test(_)) == Cardinality({e \in S : Test(e)})
kSubset(k, S) ==
  FoldLeft(LAMBDA sets, i : UNION {{part \cup {e} : e \in S \ part} : part \in sets},
           IF k < 0 THEN {} ELSE {{}}, SetToSeq(1..k))
Min(S) == CHOOSE least \in S : \A e \in S : least <= e
Max(S) == CHOOSE most \in S : \A e \in S : e <= most
Choices(Sets) == FoldSet(LAMBDA S, picks : {pick \cup {e} : pick \in picks, e \in S}, {{}}, Sets)
ChooseUnique(S, Test(_)) == CHOOSE e \in S : {d \in S : Test(d)} = {e}
====
---- MODULE SequencesExt ----
EXTENDS Sequences, Naturals, FiniteSets, FiniteSetsExt, Folds, Functions, Bags, TLC
FoldLeft(op(_, _), first, s) == NATIVE
SetToSeq(S) == NATIVE
ToSet(s) == Range(s)
ToBag(s) == FoldLeft(LAMBDA B, e : B (+) (e :> 1), <<>>, s)
SetToSeqs(S) == LET s == SetToSeq(S) IN {[i \in DOMAIN s |-> p[s[i]]] : p \in Permutations(S)}
SetToSortSeq(S, Before(_, _)) == SortSeq(SetToSeq(S), Before)
SetToAllKPermutations(S) == UNION {SetToSeqs(part) : part \in SUBSET S}
TupleOf(S, n) == [1..n -> S]
SeqOf(S, n) == UNION {TupleOf(S, length) : length \in 0..n}
BoundedSeq(S, n) == SeqOf(S, n)
Contains(s, e) == e \in Range(s)
IsSorted(s, Before(_, _)) == \A j \in DOMAIN s : \A i \in 1..(j - 1) : Before(s[i], s[j])
Cons(e, s) == <<e>> \o s
Snoc(e, s) == Append(s, e)
Reverse(s) == FoldLeft(LAMBDA reversed, e : <<e>> \o reversed, <<>>, s)
Front(s) == SubSeq(s, 1, Len(s) - 1)
Last(s) == s[Len(s)]
Remove(s, e) == SelectSeq(s, LAMBDA item : item # e)
ReplaceAll(s, old, new) == [i \in DOMAIN s |-> IF s[i] # old THEN s[i] ELSE new]
SelectInSubSeq(s, from, to, Test(_)) ==
  LET found == {i \in from..to : Test(s[i])} IN IF found = {} THEN 0 ELSE Min(found)
SelectLastInSubSeq(s, from, to, Test(_)) == Max({0} \cup {i \in from..to : Test(s[i])})
SelectInSeq(s, Test(_)) == SelectInSubSeq(s, 1, Len(s), Test)
SelectLastInSeq(s, Test(_)) == SelectLastInSubSeq(s, 1, Len(s), Test)
InsertAt(s, i, e) == Append(SubSeq(s, 1, i - 1), e) \o SubSeq(s, i, Len(s))
ReplaceAt(s, i, e) == [s EXCEPT ![i] = e]
RemoveAt(s, i) == SubSeq(s, 1, i - 1) \o SubSeq(s, i + 1, Len(s))
RemoveFirstMatch(s, Test(_)) == LET i == SelectInSeq(s, Test) IN IF i = 0 THEN s ELSE RemoveAt(s, i)
RemoveFirst(s, e) == RemoveFirstMatch(s, LAMBDA item : item = e)
IsPrefix(s, t) == Len(s) <= Len(t) /\ s = SubSeq(t, 1, Len(s))
IsSuffix(s, t) == Len(s) <= Len(t) /\ s = SubSeq(t, Len(t) - Len(s) + 1, Len(t))
IsStrictPrefix(s, t) == Len(s) < Len(t) /\ IsPrefix(s, t)
IsStrictSuffix(s, t) == Len(s) < Len(t) /\ IsSuffix(s, t)
Prefixes(s) == {SubSeq(s, 1, n) : n \in 0..Len(s)}
Suffixes(s) == {SubSeq(s, n + 1, Len(s)) : n \in 0..Len(s)}
CommonPrefixes(S) == {p \in UNION {Prefixes(s) : s \in S} : \A s \in S : IsPrefix(p, s)}
LongestCommonPrefix(S) == Last(SetToSeq(CommonPrefixes(S)))
SeqMod(a, b) == ((a - 1) % b) + 1
FoldSeq(op(_, _), base, s) == FoldFunction(op, base, s)
FoldRight(op(_, _), s, base) == FoldLeft(LAMBDA result, e : op(e, result), base, Reverse(s))
FoldLeftDomain(op(_, _), base, s) == FoldLeft(op, base, SetToSeq(DOMAIN s))
FoldRightDomain(op(_, _), s, base) == FoldRight(op, SetToSeq(DOMAIN s), base)
FlattenSeq(parts) == IF parts = <<>> THEN <<>> ELSE FoldLeft(\o, Head(parts), Tail(parts))
Zip(s, t) == [i \in DOMAIN s \cap DOMAIN t |-> <<s[i], t[i]>>]
SubSeqs(s) == UNION {Suffixes(p) : p \in Prefixes(s)}
AllSubSeqs(s) == FoldLeft(LAMBDA all, e : all \cup {Append(t, e) : t \in all}, {<<>>}, s)
IndexFirstSubSeq(s, t) == Min({i \in 1..(Len(t) + 1) : IsPrefix(s, SubSeq(t, i, Len(t)))})
ReplaceSubSeqAt(i, new, old, t) == SubSeq(t, 1, i - 1) \o new \o SubSeq(t, i + Len(old), Len(t))
ReplaceFirstSubSeq(new, old, t) ==
  IF old \in SubSeqs(t) THEN ReplaceSubSeqAt(IndexFirstSubSeq(old, t), new, old, t) ELSE t
Interleave(s, t) == NATIVE
ReplaceAllSubSeqs(new, old, t) == NATIVE
====
---- MODULE BagsExt ----
LOCAL INSTANCE Bags
LOCAL INSTANCE Integers
LOCAL INSTANCE FiniteSetsExt
BagAdd(B, e) == B (+) SetToBag({e})
BagRemove(B, e) == B (-) SetToBag({e})
BagRemoveAll(B, e) == Restrict(B, DOMAIN B \ {e})
MapThenFoldBag(op(_, _), base, f(_), choose(_), B) == NATIVE
FoldBag(op(_, _), base, B) ==
  FoldSet(LAMBDA e, result : FoldSet(LAMBDA copy, r : op(e, r), result, 1..B[e]), base, DOMAIN B)
SumBag(B) == MapThenSumSet(LAMBDA e : e * B[e], DOMAIN B)
ProductBag(B) == FoldSet(LAMBDA e, product : e ^ B[e] * product, 1, DOMAIN B)
====
---- MODULE Bitwise ----
LOCAL INSTANCE Integers
a & b == NATIVE
a | b == NATIVE
a ^^ b == NATIVE
Not(a) == 2 ^ (CHOOSE bits \in 0..30 : a < 2 ^ bits) - 1 - a
shiftR(a, bits) == IF bits > 30 THEN 0 ELSE a \div 2 ^ bits
====
---- MODULE Combinatorics ----
EXTENDS Naturals
factorial[n \in Nat] == IF n < 2 THEN 1 ELSE factorial[n - 1] * n
choose(n, k) == LET c[i \in 0..k] == IF i = 0 THEN 1 ELSE (c[i - 1] * (n - k + i)) \div i IN c[k]
====
---- MODULE DyadicRationals ----
LOCAL INSTANCE Integers
LOCAL INSTANCE Sequences
LOCAL INSTANCE TLC
RECURSIVE Lowest(_, _)
LOCAL Lowest(num, den) ==
  IF num % 2 = 0 /\ den % 2 = 0 THEN Lowest(num \div 2, den \div 2) ELSE [num |-> num, den |-> den]
Zero == Lowest(0, 1)
One == Lowest(1, 1)
IsDyadicRational(r) == \E bits \in 0..30 : r.den = 2 ^ bits
Add(p, q) ==
  IF p.den < q.den THEN Lowest(p.num * (q.den \div p.den) + q.num, q.den)
  ELSE Lowest(q.num * (p.den \div q.den) + p.num, p.den)
Half(p) == Lowest(p.num, 2 * p.den)
PrettyPrint(p) == ToString(p.num) \o (IF p \in {Zero, One} THEN "" ELSE "/" \o ToString(p.den))
====
---- MODULE Relation ----
EXTENDS Naturals, FiniteSets
LOCAL INSTANCE FiniteSetsExt
LOCAL Table(op(_, _), S) == [a, b \in S |-> op(a, b)]
IsReflexive(R, S) == \A a \in S : R[a, a]
IsIrreflexive(R, S) == ~\E a \in S : R[a, a]
IsSymmetric(R, S) == \A a, b \in S : R[a, b] => R[b, a]
IsAsymmetric(R, S) == \A a, b \in S : R[a, b] => ~R[b, a]
IsAntiSymmetric(R, S) == \A a \in S : \A b \in S \ {a} : R[a, b] => ~R[b, a]
IsTransitive(R, S) == \A a, b \in S : R[a, b] => \A c \in S : R[b, c] => R[a, c]
IsStrictlyPartiallyOrdered(R, S) == IsAsymmetric(R, S) /\ IsTransitive(R, S)
IsPartiallyOrdered(R, S) == IsTransitive(R, S) /\ IsAntiSymmetric(R, S) /\ IsReflexive(R, S)
LOCAL IsLinear(R, S) == \A a \in S : \A b \in S \ {a} : R[a, b] \/ R[b, a]
IsStrictlyTotallyOrdered(R, S) == IsStrictlyPartiallyOrdered(R, S) /\ IsLinear(R, S)
IsTotallyOrdered(R, S) == IsPartiallyOrdered(R, S) /\ IsLinear(R, S)
IsReflexiveUnder(op(_, _), S) == IsReflexive(Table(op, S), S)
IsIrreflexiveUnder(op(_, _), S) == IsIrreflexive(Table(op, S), S)
IsSymmetricUnder(op(_, _), S) == IsSymmetric(Table(op, S), S)
IsAsymmetricUnder(op(_, _), S) == IsAsymmetric(Table(op, S), S)
IsAntiSymmetricUnder(op(_, _), S) == IsAntiSymmetric(Table(op, S), S)
IsTransitiveUnder(op(_, _), S) == IsTransitive(Table(op, S), S)
IsStrictlyPartiallyOrderedUnder(op(_, _), S) == IsStrictlyPartiallyOrdered(Table(op, S), S)
IsPartiallyOrderedUnder(op(_, _), S) == IsPartiallyOrdered(Table(op, S), S)
IsStrictlyTotallyOrderedUnder(op(_, _), S) == IsStrictlyTotallyOrdered(Table(op, S), S)
IsTotallyOrderedUnder(op(_, _), S) == IsTotallyOrdered(Table(op, S), S)
TransitiveClosure(R, S) ==
  FoldSet(LAMBDA via, C : [a, b \in S |-> C[a, b] \/ (C[a, via] /\ C[via, b])],
          [a, b \in S |-> R[a, b]], S)
ReflexiveTransitiveClosure(R, S) == TransitiveClosure([a, b \in S |-> a = b \/ R[a, b]], S)
IsConnected(R, S) == Range(ReflexiveTransitiveClosure(R, S)) \subseteq {TRUE}
====
---- MODULE Graphs ----
EXTENDS Naturals, Sequences, FiniteSets, SequencesExt, Relation
EmptyGraph == [node |-> {}, edge |-> {}]
Graphs(S) == [node : {S}, edge : SUBSET (S \X S)]
IsDirectedGraph(G) == DOMAIN G = {"node", "edge"} /\ G.edge \subseteq G.node \X G.node
Transpose(G) == [G EXCEPT !.edge = {Reverse(e) : e \in @}]
IsUndirectedGraph(G) == IsDirectedGraph(G) /\ Transpose(G) = G
DirectedSubgraph(G) == UNION {[node : {S}, edge : SUBSET (G.edge \cap (S \X S))] : S \in SUBSET G.node}
UndirectedSubgraph(G) == {H \in DirectedSubgraph(G) : Transpose(H) = H}
GraphUnion(G, H) == [part \in {"node", "edge"} |-> G[part] \cup H[part]]
Successors(G, n) == {next \in G.node : <<n, next>> \in G.edge}
Predecessors(G, n) == {last \in G.node : <<last, n>> \in G.edge}
AllSuccessors(G, S) == {next \in G.node : \E n \in S : <<n, next>> \in G.edge}
AllPredecessors(G, S) == AllSuccessors(Transpose(G), S)
InDegree(G, n) == Cardinality(Predecessors(G, n))
OutDegree(G, n) == Cardinality(Successors(G, n))
Roots(G) == G.node \ AllSuccessors(G, G.node)
Leaves(G) == G.node \ AllPredecessors(G, G.node)
Descendants(G, n) == FoldSet(LAMBDA round, S : S \cup AllSuccessors(G, S), Successors(G, n), G.node)
Ancestors(G, n) == Descendants(Transpose(G), n)
Path(G) == {p \in Seq(G.node) \ {<<>>} : \A i \in 2..Len(p) : <<p[i - 1], p[i]>> \in G.edge}
SimplePath(G) ==
  FoldSet(LAMBDA round, paths :
            paths \cup UNION {{Append(p, n) : n \in Successors(G, Last(p)) \ Range(p)} : p \in paths},
          {<<n>> : n \in G.node}, G.node)
AreConnectedIn(m, n, G) == m \in G.node /\ (m = n \/ n \in Descendants(G, m))
ConnectionsIn(G) == [m, n \in G.node |-> AreConnectedIn(m, n, G)]
IsStronglyConnected(G) == \A n \in G.node : Descendants(G, n) \cup {n} = G.node
HasCycle(G) == \E n \in G.node : n \in Descendants(G, n)
IsDag(G) == IsDirectedGraph(G) /\ ~HasCycle(G)
IsTreeWithRoot(G, r) ==
  /\ IsDirectedGraph(G) /\ r \in G.node
  /\ \A n \in G.node : OutDegree(G, n) = (IF n = r THEN 0 ELSE 1) /\ AreConnectedIn(n, r, G)
IsBipartiteWithPartitions(G, U, V) ==
  U \cap V = {} /\ G.node \subseteq U \cup V /\ G.edge \subseteq (U \X V) \cup (V \X U)
====
---- MODULE UndirectedGraphs ----
LOCAL INSTANCE FiniteSets
LOCAL Directed == INSTANCE Graphs
LOCAL Arcs(G) == [node |-> G.node, edge |-> {arc \in G.node \X G.node : {arc[1], arc[2]} \in G.edge}]
LOCAL HasEdgesOf(G, sizes) ==
  DOMAIN G = {"node", "edge"} /\ \A e \in G.edge : e \subseteq G.node /\ Cardinality(e) \in sizes
IsUndirectedGraph(G) == HasEdgesOf(G, {1, 2})
IsLoopFreeUndirectedGraph(G) == HasEdgesOf(G, {2})
UndirectedGraphs(S) == [node : {S}, edge : SUBSET {{a, b} : a, b \in S}]
UndirectedSubgraph(G) ==
  UNION {[node : {S}, edge : SUBSET {e \in G.edge : e \subseteq S}] : S \in SUBSET G.node}
Path(G) == Directed!Path(Arcs(G))
SimplePath(G) == Directed!SimplePath(Arcs(G))
AreConnectedIn(m, n, G) == Directed!AreConnectedIn(m, n, Arcs(G))
ConnectedComponents(G) == LET D == Arcs(G) IN {{n} \cup Directed!Descendants(D, n) : n \in G.node}
IsStronglyConnected(G) == Cardinality(ConnectedComponents(G)) = 1
====
---- MODULE TLCExt ----
LOCAL INSTANCE TLC
AssertEq(a, b) == a = b
TLCNoOp(value) == value
TLCCache(value, key) == value
TLCEvalDefinition(name) == NATIVE
TLCGetOrDefault(i, default) == NATIVE
TLCGetAndSet(i, op(_, _), value, default) == NATIVE
TLCDefer(value) == NATIVE
TLCFP(value) == NATIVE
TLCModelValue(name) == NATIVE
AssertError(message, value) == NATIVE
PickSuccessor(value) == NATIVE
ToTrace(example) == NATIVE
CounterExample == NATIVE
Trace == NATIVE
====
---- MODULE Json ----
ToJson(value) == NATIVE
ToJsonArray(value) == NATIVE
ToJsonObject(value) == NATIVE
JsonSerialize(file, value) == NATIVE
ndJsonSerialize(file, value) == NATIVE
JsonDeserialize(file) == NATIVE
ndJsonDeserialize(file) == NATIVE
====
---- MODULE IOUtils ----
IOSerialize(value, file, compress) == NATIVE
IODeserialize(file, compressed) == NATIVE
Serialize(value, file, options) == NATIVE
Deserialize(file, options) == NATIVE
IOExec(command) == NATIVE
IOEnvExec(environment, command) == NATIVE
IOExecTemplate(template, parameters) == NATIVE
IOEnvExecTemplate(environment, template, parameters) == NATIVE
IOEnv == NATIVE
atoi(text) == NATIVE
====
---- MODULE CSV ----
CSVWrite(template, values, file) == NATIVE
CSVRecords(file) == NATIVE
CSVRead(columns, delimiter, file) == NATIVE
====
---- MODULE SVG ----
SVGElem(name, attributes, children, text) == NATIVE
Line(x1, y1, x2, y2, attributes) == NATIVE
Circle(x, y, radius, attributes) == NATIVE
Rect(x, y, width, height, attributes) == NATIVE
Text(x, y, text, attributes) == NATIVE
Image(x, y, width, height, address, attributes) == NATIVE
Group(children, attributes) == NATIVE
Svg(children, attributes) == NATIVE
SVGDoc(children, x, y, width, height, attributes) == NATIVE
SVGElemToString(element) == NATIVE
SVGSerialize(svg, prefix, frame) == NATIVE
NodeOfRingNetwork(x, y, radius, n, count) == NATIVE
NodesOfDirectedMultiGraph(nodes, edges, options) == NATIVE
PointOnLine(from, to, segment) == NATIVE
====
---- MODULE TLAPS ----
====
---- MODULE NaturalsInduction ----
EXTENDS Integers
====
---- MODULE WellFoundedInduction ----
EXTENDS Integers
====
---- MODULE FunctionTheorems ----
EXTENDS Integers, Functions
====
---- MODULE FiniteSetTheorems ----
EXTENDS Integers, Functions, FiniteSets, Sequences
====
---- MODULE SequenceTheorems ----
EXTENDS Integers, Functions, Sequences
====
---- MODULE SequencesExtTheorems ----
EXTENDS SequencesExt
====
---- MODULE FiniteSetsExtTheorems ----
EXTENDS FiniteSetsExt
====
