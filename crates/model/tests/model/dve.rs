use model::Model;
use report::Source;

use crate::{assert_refused, reach, values};

fn read(text: &str) -> model::Result<Model> {
    Model::from_dve(&Source::new("m.dve", format!("{text} system async;")))
}

/// A process that takes one step.
fn once(name: &str, body: &str) -> String {
    format!("process {name} {{ state a, b; init a; trans a -> b {{ {body} }}; }}")
}

#[test]
fn operators_have_the_meaning_and_precedence_of_c() {
    for (expression, value) in [
        ("1 or 0 and 0", 1),
        ("1 | 2 & 0", 1),
        ("2 + 3 * 4 << 1", 28),
        ("7 - 2 - 1", 4),
        ("-7 / 2 * 10 + -7 % 2", -31),
        ("1 < 2 == 1", 1),
        ("not 0 + 1", 2),
        ("0 imply 1 / 0", 1),
        ("~5 ^ --1", -5),
        ("32767 + 1 - 2", 32766),
    ] {
        assert_eq!(
            read(&format!("int x = {expression};")).unwrap().initial,
            [value],
            "{expression}"
        );
    }
    assert_eq!(read("byte x = 1 or 0 and 0;").unwrap().warnings.len(), 1);
    assert!(read("byte x = 1 and 0 or (0 and 1);").unwrap().warnings.is_empty());
}

#[test]
fn a_rendezvous_passes_its_value_and_then_runs_the_receiver_and_the_sender() {
    let (sender, receiver) =
        (once("S", "sync c!x + 1; effect x = x * 3;"), once("R", "sync c?x; effect x = x + 10;"));
    assert_eq!(
        values(&read(&format!("byte x = 1; channel c; {sender} {receiver}")).unwrap(), &["x"]),
        [[1], [36]]
    );
}

#[test]
fn a_tuple_is_computed_before_any_part_is_stored_and_passes_through_its_types() {
    let (sender, receiver) = (once("S", "sync c!{y, x};"), once("R", "sync c?{x, y};"));
    let model =
        read(&format!("int x = 1, y = 258; channel {{byte, int}} c[0]; {sender} {receiver}"))
            .unwrap();
    assert_eq!(values(&model, &["x", "y"]), [[1, 258], [2, 1]]);
}

#[test]
fn a_buffer_is_first_in_first_out_and_forgets_what_has_left() {
    let model = read(
        "channel {byte} c[2];
         process S { state a, b, c, d; init a; trans a -> b { sync c!1; }, b -> c { sync c!2; }, c -> d { sync c!3; }; }
         process R { int got; byte x; state a; init a; trans a -> a { sync c?x; effect got = got * 10 + x; }; }",
    )
    .unwrap();
    assert_eq!(values(&model, &["R->got"]), [[0], [1], [12], [123]]);
    assert_eq!(values(&model, &["c[0]", "c[1]"]), [[0, 0], [1, 0], [1, 2], [2, 0], [2, 3], [3, 0]]);
}

#[test]
fn nothing_else_moves_while_a_process_is_committed() {
    let atomic = "process A { state a, b, c; init a; commit b; trans a -> b { effect x = 1; }, b -> c { effect x = 0; }; }";
    let model = read(&format!("byte x, seen; {atomic} {}", once("B", "effect seen = x;"))).unwrap();
    assert_eq!(values(&model, &["seen"]), [[0]]);
}

#[test]
fn the_oddities_of_beem_load() {
    let model = read(
        "byte long[2] = {1, 2, 3}, e[3];
         process P { state a, b, c; init a; trans a -> b { effect e = Q->v + Q.q; }, -> c {}; }
         process Q { byte v = 4; state q; init q; }",
    )
    .unwrap();
    assert_eq!(values(&model, &["long[1]", "e[0]", "P"]), [[2, 0, 0], [2, 0, 2], [2, 5, 1]]);
}

#[test]
fn a_faulty_guard_is_a_fault_even_with_no_partner() {
    let model =
        read(&format!("byte i = 2, a[2]; channel c; {}", once("S", "guard a[i]; sync c!;")))
            .unwrap();
    assert!(model.successors(&model.initial).is_err());
}

#[test]
fn a_long_chain_is_not_nesting() {
    let guard = format!("guard {};", vec!["x == 0"; 50_000].join(" && "));
    assert_eq!(reach(&read(&format!("byte x; {}", once("P", &guard))).unwrap()).0.len(), 2);
}

#[test]
fn errors_point_at_their_place() {
    let nested = format!("byte x = {}1{};", "(".repeat(100_000), ")".repeat(100_000));
    for (text, place, message) in [
        ("byte x\nbyte y;", "m.dve:2:1", "expected `,` or `;`, found `byte`"),
        ("byte x; int x;", "m.dve:1:13", "`x` is declared twice"),
        ("byte a[0];", "m.dve:1:8", "at least 1"),
        ("byte n; byte a[n];", "m.dve:1:16", "not a constant"),
        ("byte a[2000000000];", "m.dve:1:6", "limit of 100000 values"),
        ("byte a = 99999999999;", "m.dve:1:10", "over 32 bits"),
        ("byte a; /* open", "m.dve:1:9", "never closed"),
        ("byte a; #", "m.dve:1:9", "unexpected character"),
        ("channel c[2];", "m.dve:1:9", "needs a type"),
        (&nested, "m.dve:1:", "limit of 500 levels"),
        (&format!("byte x = {};", vec!["1"; 9999].join(" - ")), "m.dve:1:", "limit of 500 levels"),
        (&once("P", "guard y;"), "m.dve:1:54", "`y` is not declared"),
        (&once("P", "effect P.a = 1;"), "m.dve:1:55", "cannot be assigned"),
        (&once("P", "sync c!;"), "m.dve:1:53", "`c` is not a channel"),
        (&format!("byte x;\n{}", once("P", "guard x[0];")), "m.dve:2:54", "is not an array"),
        (
            &format!("channel c; {}\n{}", once("P", "sync c!1;"), once("Q", "sync c?;")),
            "m.dve:2:53",
            "carries 1 values",
        ),
        ("process P { state a; init b; }", "m.dve:1:27", "`P` has no state `b`"),
    ] {
        assert_refused(read(text), place, message);
    }
}

#[test]
fn the_same_text_means_each_process_s_own_variable() {
    let process = |name: &str, start: u8| {
        format!(
            "process {name} {{ byte v = {start}; state s; init s; trans s -> s {{ guard (v == 1); effect v = (v + 1); }}; }}"
        )
    };
    let text = format!("{} {} system async;", process("P", 1), process("Q", 5));
    let model = model::Model::from_dve(&report::Source::new("m.dve", text)).unwrap();
    assert_eq!(values(&model, &["P->v", "Q->v"]), [[1, 5], [2, 5]]);
}
