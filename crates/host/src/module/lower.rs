//! Rewrites a function of x86 code into one that the PTX back end takes: see [`Address`].

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use super::text::{self, Metadata, Operand, split};
use super::{Address, Site, Target};

pub struct Lowering<'l, 't> {
    pub symbols: &'l FxHashMap<&'t str, u32>,
    pub metadata: Metadata<'t>,
    pub sites: Vec<Site>,
    pub out: String,
}

/// What is kept while one function is rewritten.
#[derive(Default)]
struct Function<'t> {
    locals: Vec<String>,
    /// The blocks that catch exceptions.
    handlers: FxHashSet<&'t str>,
    /// The addresses of fields of a `cudaDeviceProp`, each with that of the struct.
    properties: FxHashMap<String, String>,
}

/// Whether the back end would refuse a line, however it is rewritten.
pub fn is_foreign(line: &str) -> bool {
    ["fp128", "x86_amx", "indirectbr ", "callbr ", "blockaddress("]
        .iter()
        .any(|word| line.contains(word))
}

const LONG_DOUBLE: &str = "x86_fp80";

/// An instruction in which each `long double` is a `double` that may be anything.
fn without_long_double(code: &str) -> String {
    if !code.contains(LONG_DOUBLE) {
        return code.to_owned();
    }
    let (result, rest) =
        code.split_once(" = ").filter(|_| code.starts_with('%')).unwrap_or(("", code));
    let ty = match rest.split(' ').next().unwrap_or_default() {
        "alloca" | "getelementptr" => return code.to_owned(),
        "fcmp" => "i1",
        "fptrunc" | "fptosi" | "fptoui" => rest.rsplit(' ').next().unwrap_or_default(),
        "fadd" | "fsub" | "fmul" | "fdiv" | "frem" | "fneg" | "fpext" | "sitofp" | "uitofp"
        | "load" => "double",
        _ => {
            let code = code.replace(LONG_DOUBLE, "double");
            let mut parts = code.split("0xK");
            let first = parts.next().unwrap_or_default().to_owned();
            return parts.fold(first, |all, part| {
                all + "0.0" + part.trim_start_matches(|c: char| c.is_ascii_hexdigit())
            });
        }
    };
    format!("{result} = load volatile {ty}, ptr {}", Address::Anything)
}

impl<'t> Lowering<'_, 't> {
    fn line(&mut self, line: std::fmt::Arguments<'_>) {
        _ = writeln!(self.out, "{line}");
    }

    /// A text with addresses in place of global names.
    fn addressed(&self, line: &str) -> String {
        let mut out = String::new();
        for (before, global) in text::globals(line) {
            out += before;
            if let Some(name) = global {
                let symbol = self.symbols.get(name).map(|&index| Address::Symbol(index));
                _ = write!(out, "{}", symbol.unwrap_or(Address::Anything));
            }
        }
        out
    }

    /// A function that stores a variable's initial value.
    pub fn initialiser(&mut self, index: u32, typed_value: &str) {
        let (value, address) = (self.addressed(typed_value), Address::Symbol(index));
        self.line(format_args!(
            "define void @f{index}() {{\nstore {value}, ptr {address}\nret void\n}}"
        ));
    }

    /// Rewrites a function, and returns the names of its variables.
    pub fn function(
        &mut self,
        index: u32,
        parameters: &str,
        body: &[&'t str],
        catches: bool,
    ) -> Vec<String> {
        let mut function = Function { locals: vec![String::new()], ..Function::default() };
        for window in body.windows(4).filter(|lines| catches && lines[1].contains("= landingpad "))
        {
            let label = text::name(window[0]).0;
            let catching = window[2..].iter().any(|line| line.trim_start().starts_with("catch "));
            function
                .handlers
                .extend((catching && !label.starts_with("terminate")).then_some(label));
        }
        self.line(format_args!("define void @f{index}() {{\n{}", body.first().unwrap_or(&"")));
        let parameters = &parameters.replace(LONG_DOUBLE, "double");
        for (at, parameter) in (0..).zip(Operand::list(parameters)) {
            let (Operand { ty, value, copied, .. }, port) = (&parameter, Address::Parameter(at));
            let Some(copied) = copied else {
                self.line(format_args!("{value} = load volatile {ty}, ptr {port}"));
                continue;
            };
            self.line(format_args!("%given.{at} = load volatile ptr, ptr {port}"));
            self.local(value, &mut function);
            let size = format!("ptrtoint (ptr getelementptr ({copied}, ptr null, i32 1) to i64)");
            let arguments = format!("ptr {value}, ptr %given.{at}, i64 {size}");
            self.call(Target::Copy, "null", &Operand::list(&arguments), "", None);
        }
        let mut lines = body.iter().skip(1).map(|line| line.trim_start());
        while let Some(line) = lines.next() {
            if line.starts_with("invoke ") || line.contains(" = invoke ") {
                let joined = format!("{line} {}", lines.next().unwrap_or_default());
                self.instruction(&joined, &mut function);
            } else if !["cleanup,", "catch ", "filter ", "fence ", ";", "#dbg"]
                .iter()
                .any(|start| line.starts_with(start))
                && line != "cleanup"
            {
                self.instruction(line, &mut function);
            }
        }
        self.line(format_args!("}}"));
        function.locals
    }

    fn local(&mut self, name: &str, function: &mut Function<'_>) {
        let address = Address::Local(function.locals.len() as u32);
        function.locals.push(name.trim_start_matches('%').trim_end_matches(".addr").to_owned());
        self.line(format_args!("{name} = inttoptr i64 {} to ptr", address.bits()));
    }

    fn instruction(&mut self, whole: &str, function: &mut Function<'t>) {
        // An alignment would only have the back end cut words in two.
        let code = &whole[..[", align ", ", !"]
            .iter()
            .filter_map(|mark| whole.find(mark))
            .min()
            .unwrap_or(whole.len())];
        let code = without_long_double(&self.addressed(code));
        let (result, rest) = match code.split_once(" = ").filter(|_| code.starts_with('%')) {
            Some((result, rest)) => (result, rest),
            None => ("", &*code),
        };
        let rest = ["tail ", "musttail ", "notail "]
            .iter()
            .fold(rest, |rest, prefix| rest.trim_start_matches(prefix));
        let (opcode, operands) = rest.split_once(' ').unwrap_or((rest, ""));
        let first_type = || {
            split(operands, b' ')
                .into_iter()
                .map(|word| word.trim_end_matches(','))
                .find(|word| text::is_type(word))
        };
        let ty = first_type().unwrap_or("void");
        match opcode {
            "alloca" => self.local(result, function),
            "call" | "invoke" => self.source_call(whole, result, ty, operands, function),
            "ret" if ty == "void" => self.line(format_args!("ret void")),
            "ret" => {
                self.line(format_args!("store {operands}, ptr {}\nret void", Address::Local(0)))
            }
            "unreachable" | "resume" => {
                self.line(format_args!("store volatile i8 0, ptr {}\nret void", Address::Stop))
            }
            "landingpad" => {
                self.line(format_args!("{result} = load volatile {ty}, ptr {}", Address::Anything))
            }
            "add" | "sub" | "mul" if operands.contains("nsw ") && ["i32", "i64"].contains(&ty) => {
                let pair = operands.split_once(ty).map_or("", |parts| parts.1);
                let arguments: Vec<String> =
                    split(pair, b',').iter().map(|operand| format!("{ty} {operand}")).collect();
                let target = Target::Exact(opcode.as_bytes()[0].into());
                self.call(
                    target,
                    "null",
                    &Operand::list(&arguments.join(", ")),
                    "",
                    Some((result, ty)),
                );
            }
            "atomicrmw" | "cmpxchg" => {
                let parts = split(operands, b',');
                let value = parts
                    .get(1)
                    .and_then(|part| split(part, b' ').first().copied())
                    .unwrap_or("i64");
                let ty = if opcode == "cmpxchg" {
                    format!("{{ {value}, i1 }}")
                } else {
                    value.to_owned()
                };
                let pointer = &parts[0][parts[0].find("ptr ").unwrap_or(0)..];
                self.call(Target::Update, "null", &Operand::list(pointer), "", Some((result, &ty)));
            }
            "load"
                if let Some((field, holder)) = operands
                    .rsplit(' ')
                    .next()
                    .and_then(|field| function.properties.get_key_value(field)) =>
            {
                let name = field.trim_matches(|c: char| c == '%' || c.is_ascii_digit()).to_owned();
                let argument = format!("ptr {holder}");
                self.call(
                    Target::Property(name),
                    "null",
                    &Operand::list(&argument),
                    "",
                    Some((result, ty)),
                );
            }
            "load" | "store" if operands.starts_with("atomic ") => {
                let unordered = code.replacen("atomic ", "", 1);
                self.line(format_args!(
                    "{}",
                    unordered.rsplit_once(' ').map_or("", |parts| parts.0)
                ));
            }
            _ => {
                if opcode == "getelementptr"
                    && ty == "%struct.cudaDeviceProp"
                    && let [_, holder, _, _] = split(operands, b',')[..]
                {
                    function
                        .properties
                        .insert(result.to_owned(), holder.trim_start_matches("ptr ").to_owned());
                }
                self.line(format_args!("{code}"));
            }
        }
    }

    fn source_call(
        &mut self,
        whole: &str,
        result: &str,
        ty: &str,
        operands: &str,
        function: &Function<'t>,
    ) {
        let (operands, labels) = operands.split_once(" to label ").unwrap_or((operands, ""));
        // The last word with parentheses has the arguments, and the end of the callee before them.
        let words = split(operands, b' ');
        let last = words.iter().rposition(|word| word.ends_with(')')).unwrap_or(0);
        let word = words[last];
        let (target, callee, list) = match word.split_once(")(") {
            _ if words.contains(&"asm") => (
                Target::Assembly,
                "null".to_owned(),
                word.rsplit_once("\"(").map_or(")", |parts| parts.1),
            ),
            Some((constant, list)) if word.starts_with('(') => {
                (Target::Function, format!("inttoptr {constant})"), list)
            }
            _ => {
                let (callee, list) = word.split_once('(').unwrap_or(("null", ")"));
                (Target::Function, callee.to_owned(), list)
            }
        };
        let mut arguments = Operand::list(&list[..list.len() - 1]);
        arguments.retain(|argument| argument.ty != "metadata");
        let (normal, handler) = labels.split_once(" unwind label %").unwrap_or_default();
        if function.handlers.contains(handler) {
            // A call that throws may have done anything, and has ruled out nothing.
            let site = self.sites.len();
            self.line(format_args!("%threw.{site} = load volatile i1, ptr {}", Address::Anything));
            self.line(format_args!(
                "br i1 %threw.{site}, label %throw.{site}, label %return.{site}\nthrow.{site}:"
            ));
            self.call(Target::Assembly, "null", &arguments, "", None);
            self.line(format_args!("br label %{handler}\nreturn.{site}:"));
        }
        self.call(target, &callee, &arguments, whole, (!result.is_empty()).then_some((result, ty)));
        if !normal.is_empty() {
            self.line(format_args!("br label {normal}"));
        }
    }

    fn call(
        &mut self,
        target: Target,
        callee: &str,
        arguments: &[Operand<'_>],
        line: &str,
        result: Option<(&str, &str)>,
    ) {
        for (at, Operand { ty, value, .. }) in (0..).zip(arguments) {
            self.line(format_args!("store volatile {ty} {value}, ptr {}", Address::Argument(at)));
        }
        let port = Address::Call(self.sites.len() as u32);
        self.line(format_args!("store volatile ptr {callee}, ptr {port}"));
        if let Some((result, ty)) = result {
            self.line(format_args!("{result} = load volatile {ty}, ptr {}", Address::Result));
        }
        let pointers =
            (0..).zip(arguments).filter(|pair| pair.1.ty == "ptr" && pair.1.copied.is_none());
        self.sites.push(Site {
            target,
            location: self.metadata.locate(line),
            pointers: pointers.map(|pair| pair.0).collect(),
            copies: (0..)
                .zip(arguments)
                .filter_map(|pair| pair.1.copied.and(Some(pair.0)))
                .collect(),
            result: (0..).zip(arguments).find(|pair| pair.1.is_result).map(|pair| pair.0),
        });
    }
}
