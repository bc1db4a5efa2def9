//! Corners of the PTX manual that compilers seldom use, and inline assembly does.

use kernel::interpret::Schedule;
use kernel::{Kernel, Op};
use report::Source;

/// A kernel that stores `%r0` in `out[0]` after some statements.
fn lift(top: &str, body: &str) -> Kernel {
    let text = format!(
        ".version 9.4\n.target sm_100\n.address_size 64\n{top}
        .entry k(.param .u64 k_param_0$out) .language \"ptx\", 0x7 {{
            .reg .b32 %r<12>; .reg .b64 %out; ld.param.u64 %out, [k_param_0$out];
            {body}
            st.global.u32 [%out], %r0;
        }}"
    );
    crate::support::lift(&Source::new("manual.ptx", text)).remove(0)
}

fn result(top: &str, body: &str) -> i32 {
    crate::run(&lift(top, body), 1, Schedule::InOrder)[0]
}

fn opaque(body: &str) -> Vec<String> {
    let kernel = lift("", body);
    let names = kernel.insts.iter().filter_map(|inst| match inst.op {
        Op::Opaque(name) => Some(kernel[name].to_owned()),
        _ => None,
    });
    names.collect()
}

#[test]
fn constants_are_expressions() {
    for (text, value) in [
        ("1 << 4 | 1", 17),
        ("-16 >> 2 < 0", 1),
        ("-1U >> 63", 1),
        ("-1 < 0U", 0),
        ("2 + 3 * 4 - 1", 13),
    ] {
        assert_eq!(result("", &format!("mov.u32 %r0, {text};")), value, "{text}");
    }
    assert_eq!(
        result(".const .u32 t[2 * 2] = {1, 2, 3};", "ld.const.u32 %r0, [t + 4 * 3 - (1 << 2)];"),
        3
    );
}

#[test]
fn an_inner_declaration_hides_only_its_own_names() {
    assert_eq!(
        result("", "mov.u32 %r10, 7; { .reg .b32 %r<2>; mov.u32 %r10, 8; } mov.u32 %r0, %r10;"),
        8
    );
    assert_eq!(opaque("{ .reg .b128 %r1; mov.b32 %r0, %r1; }"), ["`mov.b32`"]);
}

#[test]
fn an_initialiser_gives_a_size_and_may_nest() {
    assert_eq!(
        result(".const .s32 t[][2] = {{1, 2}, {3, -4}};", "ld.const.u32 %r0, [t + 12];"),
        -4
    );
}

#[test]
fn calls_pass_registers_and_constants_and_follow_aliases() {
    let top = ".func (.reg .b32 sum) add(.reg .b32 x, .reg .b32 y) { add.u32 sum, x, y; ret; }
        .func (.reg .b32 sum) plus(.reg .b32 x, .reg .b32 y); .alias plus, add;";
    let body = "{ .param .b32 p; st.param.b32 [p], 2; mov.u32 %r1, 30; call (%r2), add, (%r1, p); }
        call (%r0), plus, (%r2, 400);";
    assert_eq!(result(top, body), 432);
}

#[test]
fn a_sink_is_not_accessed() {
    let kernel = lift(
        "",
        "ld.global.v4.b64 {_, %out, _, _}, [%out]; st.global.v4.b64 [%out], {_, _, %out, _};",
    );
    assert_eq!(kernel.insts.iter().filter(|inst| inst.op.access().is_some()).count(), 3);
}

#[test]
fn what_is_not_understood_is_opaque() {
    for opcode in [
        "ld.global.novel.u32 %r0, [%out]",
        "ld.global.v2.u32 %r0, [%out]",
        "and.novel.b32 %r0, %r1, %r2",
        "discard.global.L2 [%out], 128",
    ] {
        assert_eq!(
            opaque(&format!("{opcode};")),
            [format!("`{}`", opcode.split(' ').next().unwrap())]
        );
    }
    assert_eq!(kernel::Function::decode("cvt.rs.f16x2.f32").evaluate_exactly(&[1, 2, 3]), None);
}

#[test]
fn mixed_precision_reads_each_operand_whole() {
    let kernel =
        lift("", ".reg .b16 %h; mov.u32 %r1, %tid.x; mov.b16 %h, 1; add.f32.f16 %r0, %h, %r1;");
    let sum = kernel.insts.iter().find(|inst| matches!(inst.op, Op::Pure(_))).unwrap();
    assert_eq!([0, 1].map(|at| kernel[sum.args[at]].width), [16, 32]);
}

#[test]
fn a_carry_is_not_taken_for_a_borrow() {
    let kernel = lift("", "sub.cc.u32 %r1, 1, 2; addc.u32 %r0, 0, 0;");
    assert!(kernel.insts.iter().any(|inst| matches!(inst.op, Op::Arbitrary(..))), "{kernel}");
}

#[test]
fn directives_for_other_tools_are_passed_over() {
    let top = ".global .attribute(.unified(19, 95)) .u32 g = 5;
        .nv_intermediate_source_section { .code_block { .ir_name: \"TileIR\" .source_begin } \" .source_end } }";
    assert_eq!(result(top, ".loc_intermediate 2 23 6\nld.global.u32 %r0, [g].unified;"), 5);
}

#[test]
fn the_drivers_registers_may_differ_between_blocks() {
    let kernel = lift("", "mov.b32 %r0, %envreg5;");
    let read = kernel.insts.iter().find(|inst| matches!(inst.op, Op::Pure(_))).unwrap();
    assert_eq!(kernel[read.args[0]].op, Op::Special(kernel::Special::Block(0)));
}
