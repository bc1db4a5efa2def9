//! What only a kernel's source text says: the names of its template parameters, and which of its
//! pointers are `__restrict__`. nvcc's debug information has neither.

use kernel::{Kernel, Sources};

#[derive(Debug, Default)]
pub struct Declaration {
    /// The template's parameters that are numbers, with their values in this instance.
    pub constants: Vec<(String, i128)>,
    /// The pointer parameters that are declared without `__restrict__`.
    pub unrestricted: Vec<String>,
    /// Whether anything stands between its braces.
    pub has_statements: bool,
}

/// A kernel's name without its template arguments, and those arguments.
pub fn split_name(name: &str) -> (&str, Vec<&str>) {
    let opening = name.match_indices('<').find_map(|(at, _)| {
        let (arguments, rest) = list(&name[at..])?;
        rest.is_empty().then_some((&name[..at], arguments))
    });
    opening.unwrap_or((name, Vec::new()))
}

impl Declaration {
    /// Reads it. A declaration that a macro makes, or that cannot be read, says nothing.
    pub fn of(kernel: &Kernel) -> Declaration {
        let (location, mut sources) = (kernel.places.locate(kernel.place), Sources::default());
        let source = sources.get(&location.file);
        source
            .and_then(|source| Declaration::read(source.text(), location.line, &kernel.name))
            .unwrap_or(Declaration { has_statements: true, ..Declaration::default() })
    }

    fn read(text: &str, line: u32, name: &str) -> Option<Declaration> {
        let (template, arguments) = split_name(name);
        let (text, name) = (without_comments(text), template.rsplit("::").next()?);
        let end: usize = text.split_inclusive('\n').take(line as usize).map(str::len).sum();
        let start = words(&text[..end]).filter(|word| word.1 == name).last()?.0;
        let (parameters, rest) = list(text[start + name.len()..].trim_start())?;
        let has_statements =
            rest.split_once('{').is_some_and(|halves| !halves.1.trim_start().starts_with('}'));
        let unrestricted = parameters
            .into_iter()
            .filter(|parameter| {
                parameter.contains('*') && !parameter.to_lowercase().contains("restrict")
            })
            .filter_map(declared_name);
        let head = &text[text[..start].rfind([';', '{', '}']).unwrap_or(0)..start];
        let constants = template_parameters(head).unwrap_or_default().into_iter().zip(arguments);
        let constants = constants
            .take_while(|(parameter, _)| !parameter.contains("..."))
            .filter_map(|(parameter, argument)| declared_name(parameter).zip(number(argument)));
        Some(Declaration {
            constants: constants.collect(),
            unrestricted: unrestricted.collect(),
            has_statements,
        })
    }
}

fn template_parameters(head: &str) -> Option<Vec<&str>> {
    let (start, keyword) = words(head).find(|word| word.1 == "template")?;
    let (parameters, rest) = list(head[start + keyword.len()..].trim_start())?;
    // The preprocessor may choose among several lists.
    let ambiguous = parameters.iter().any(|parameter| parameter.contains('#'))
        || words(rest).any(|word| word.1 == keyword);
    (!ambiguous).then_some(parameters)
}

/// The name in `const int size = 4`.
fn declared_name(declaration: &str) -> Option<String> {
    let mut words = words(declaration.split(['=', '[']).next()?).skip(1);
    words.by_ref().last().map(|word| word.1.to_owned())
}

/// The value of a demangled argument such as `-4`, `true`, `128u` or `(Layout)1`.
fn number(argument: &str) -> Option<i128> {
    match argument.rsplit(')').next()? {
        "true" => Some(1),
        "false" => Some(0),
        digits => digits.trim_end_matches(['u', 'l']).parse().ok(),
    }
}

/// The names and numbers in a text, each with its position.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty());
    words.map(move |word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// The items of the bracketed list that a text starts with, and what follows it.
fn list(text: &str) -> Option<(Vec<&str>, &str)> {
    let (mut open, mut items, mut start) = (Vec::new(), Vec::new(), 1);
    for (at, c) in text.char_indices() {
        // Within inner parentheses an angle is a comparison.
        let angles = open.len() < 2 || open.last() == Some(&'<');
        match c {
            '(' => open.push(c),
            '<' if angles => open.push(c),
            _ if open.is_empty() => return None,
            '>' if angles => _ = open.pop().filter(|&c| c == '<')?,
            ')' => _ = open.pop().filter(|&c| c == '(')?,
            _ => {}
        }
        if open.is_empty() || open.len() == 1 && c == ',' {
            items.push(text[start..at].trim());
            start = at + 1;
        }
        if open.is_empty() {
            return Some((items, &text[start..]));
        }
    }
    None
}

/// The same lines, without comments.
fn without_comments(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(slash) = text.find('/') {
        kept += &text[..slash];
        text = &text[slash..];
        let end = match text.get(..2) {
            Some("//") => text.find('\n').unwrap_or(text.len()),
            Some("/*") => text[2..].find("*/").map_or(text.len(), |end| end + 4),
            _ => 1,
        };
        kept.push(if end == 1 { '/' } else { ' ' });
        kept.extend(text[..end].matches('\n'));
        text = &text[end..];
    }
    kept + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_line_up_with_the_demangled_arguments() {
        let text = "template <int Other> void f() {}\n\
            template <int N, /* int M, */ typename T = Pair<int, int>, // bool no,\n\
                      float (*op)(float, float), Layout L = (1 < 2), bool B, typename... Rest>\n\
            __launch_bounds__(N) __global__ void k(const T *__restrict__ a, T *b,\n int n) {}";
        let name = "(anonymous namespace)::k<-4, Pair<int, int>, &(add(float, float)), (Layout)3, true, 7>";
        let declaration = Declaration::read(text, 5, name).unwrap();
        let expected = [("N", -4), ("L", 3), ("B", 1)].map(|(name, n)| (name.to_owned(), n));
        assert_eq!(declaration.constants, expected);
        assert_eq!(declaration.unrestricted, ["b"]);
    }

    #[test]
    fn lists_that_the_preprocessor_chooses_among_give_no_names() {
        let text =
            "#if A\ntemplate <int X, int Y>\n#else\ntemplate <int Y, int X>\n#endif\nvoid k() {}";
        assert!(Declaration::read(text, 6, "k<1, 2>").unwrap().constants.is_empty());
    }
}
