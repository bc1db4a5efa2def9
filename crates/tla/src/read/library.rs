//! The standard and community modules. Their files say `NATIVE` where this table has the meaning.

use tree_sitter::Node;

use super::syntax::File;
use crate::expr::{Expr, Kind, Place, Tool};
use crate::names::Names;
use crate::operators::Operator;
use crate::value::Value;

const STANDARD: &str = include_str!("../library/standard.tla");
const COMMUNITY: &str = include_str!("../library/community.tla");

fn modules(file: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let name = |text: &'static str| text.split_once("MODULE ")?.1.split(' ').next();
    file.split_inclusive("====").filter_map(move |text| Some((name(text)?, text)))
}

pub fn is_standard(name: &str) -> bool {
    modules(STANDARD).any(|module| module.0 == name)
}

pub fn text(name: &str) -> Option<&'static str> {
    modules(STANDARD).chain(modules(COMMUNITY)).find(|module| module.0 == name).map(|it| it.1)
}

/// The module that defines a name or a symbol.
pub fn home(name: &str) -> Option<&'static str> {
    let defines = |line: &str| {
        let head = line.split_once(" ==").map_or("", |(head, _)| head);
        let words: Vec<&str> = head.split('(').next().unwrap_or_default().split(' ').collect();
        !line.starts_with([' ', 'L']) && words[words.len() / 2] == name
            || line.starts_with(&format!("{name}("))
    };
    let mut all = modules(STANDARD).chain(modules(COMMUNITY));
    all.find(|module| module.1.lines().any(defines)).map(|module| module.0)
}

pub enum Native {
    Known(Kind),
    Environment,
    Unsupported(String),
}

pub fn native(file: &File, body: Node, name: &str) -> Option<Native> {
    use Operator::*;
    if !file.is_standard || file.text(body) != "NATIVE" {
        return None;
    }
    let strict = Kind::Strict;
    Some(Native::Known(match name {
        "\\plus" => strict(Add),
        "\\minus" => strict(Subtract),
        "\\mul" => strict(Multiply),
        "\\div" => strict(Divide),
        "\\mod" => strict(Modulo),
        "\\pow" => strict(Power),
        "\\negative" => strict(Negate),
        "\\lt" => strict(Less),
        "\\leq" => strict(AtMost),
        "\\gt" => strict(Greater),
        "\\geq" => strict(AtLeast),
        "\\amp" => strict(BitAnd),
        "\\vert" => strict(BitOr),
        "\\powpow" => strict(BitXor),
        "\\circ" => strict(Concatenate),
        "\\map_to" => strict(MapOf),
        "\\compose" => strict(Merge),
        "Len" => strict(Len),
        "Head" => strict(Head),
        "Tail" => strict(Tail),
        "Append" => strict(Append),
        "SubSeq" => strict(SubSeq),
        "Cardinality" => strict(Cardinality),
        "SetToSeq" => strict(SetToSeq),
        "Permutations" => strict(Permutations),
        "atoi" => strict(ToInteger),
        "ToString" => strict(ToString),
        "\\dots_2" => Kind::Range,
        "Nat" => Kind::Nat,
        "Int" => Kind::Integers,
        "Any" => Kind::Any,
        "Seq" => Kind::Sequences,
        "IsFiniteSet" => Kind::IsFiniteSet,
        "FoldLeft" => Kind::Fold,
        "SortSeq" => Kind::Sort,
        "Print" => Kind::Tool(Tool::Print),
        "TLCGet" => Kind::Tool(Tool::Get),
        "TLCSet" => Kind::Tool(Tool::Set),
        "RandomElement" => Kind::Tool(Tool::RandomElement),
        "RandomSubset" => Kind::Tool(Tool::RandomSubset),
        "AssertionFails" => Kind::Fail(0),
        "IOEnv" => return Some(Native::Environment),
        _ => return Some(Native::Unsupported(format!("`{}`", name.trim_start_matches('\\')))),
    }))
}

/// The body of a native definition: its construct, with the parameters as operands.
pub fn call(native: Native, count: usize, place: Place, names: &Names) -> Expr {
    let kind = match native {
        Native::Known(Kind::Fail(_)) => Kind::Fail(names.intern("an assertion is false")),
        Native::Known(kind) => kind,
        Native::Environment => {
            let text = |text: std::ffi::OsString| Value::Str(names.intern(&text.to_string_lossy()));
            let pairs = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
            return Expr::literal(&Value::function(pairs.collect()), place);
        }
        Native::Unsupported(name) => Kind::Unsupported(names.intern(&name)),
    };
    let parameters =
        (0..count as u32).rev().map(|it| Expr::new(Kind::Local(it), Vec::new(), place));
    Expr::new(kind, parameters.collect(), place)
}
