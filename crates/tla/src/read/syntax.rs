//! A parsed file, and the ways of reading tree-sitter's nodes.

use std::ops::Range;

use report::Source;
use tree_sitter::{Node, Parser, Tree};

use super::{Local, Result};
use crate::expr::Place;
use crate::names::Names;

/// The deepest nesting of syntax that is read.
const MAX_DEPTH: u32 = 2000;

pub struct File {
    text: String,
    tree: Tree,
    pub source: u32,
    /// Whether it is one of the library's.
    pub is_standard: bool,
}

/// The named children of a node, without comments.
pub fn parts(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|part| !part.is_extra()).collect()
}

pub fn last(node: Node) -> Node {
    parts(node).pop().expect("the grammar gives this node a part")
}

impl File {
    pub fn parse(source: &Source, number: u32, is_standard: bool) -> Result<File> {
        let text = without_comments(source)?;
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_tlaplus::LANGUAGE.into()).expect("the versions agree");
        let tree = parser.parse(&text, None).expect("nothing cancels the parser");
        let file = File { text, tree, source: number, is_standard };
        let mut problem = None;
        file.walk(|node, depth| {
            if depth > MAX_DEPTH {
                problem =
                    Some((node.byte_range(), format!("this is nested over {MAX_DEPTH} deep")));
            }
            problem.is_none()
        });
        match problem.or_else(|| file.syntax_error(file.tree.root_node())) {
            Some((span, message)) => Err(source.error(span, message)),
            None if file.modules().is_empty() => Err(no_module(source)),
            None => Ok(file),
        }
    }

    /// The first token that the parser could not place.
    fn syntax_error(&self, node: Node) -> Option<(Range<usize>, String)> {
        if node.is_missing() {
            let what =
                if node.is_named() { "something".into() } else { format!("`{}`", node.kind()) };
            return Some((node.byte_range(), format!("syntax error: {what} is missing here")));
        }
        if !node.has_error() {
            return None;
        }
        let children: Vec<Node> = node.children(&mut node.walk()).collect();
        children.iter().find_map(|&child| self.syntax_error(child)).or_else(|| {
            // Where a whole module is in error, its sound units come first.
            let is_sound = |it: &&Node| {
                it.kind().ends_with("definition") || it.kind().ends_with("declaration")
            };
            let after = children.iter().rfind(is_sound).and_then(Node::next_sibling);
            let start = after.unwrap_or(node).start_byte();
            let line =
                self.text[start..node.end_byte().max(start)].lines().next().unwrap_or_default();
            Some((start..start + line.trim_end().len(), "syntax error".to_owned()))
        })
    }

    /// Visits nodes in the order of the text, and a node's children only if `visit` says so.
    fn walk<'a>(&'a self, mut visit: impl FnMut(Node<'a>, u32) -> bool) {
        let (mut cursor, mut depth) = (self.tree.walk(), 0);
        loop {
            if visit(cursor.node(), depth) && cursor.goto_first_child() {
                depth += 1;
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return;
                }
                depth -= 1;
            }
        }
    }

    /// Gives strings and fields the order that TLC's lexer gives them.
    pub fn intern_names(&self, names: &Names) {
        self.walk(|node, _| {
            match node.kind() {
                "identifier" | "identifier_ref" => _ = names.intern(self.text(node)),
                "string" => _ = names.intern(&self.string(node)),
                _ => {}
            }
            !self.is_standard
        });
    }

    pub fn modules(&self) -> Vec<Node<'_>> {
        let mut modules = Vec::new();
        self.walk(|node, depth| {
            modules.extend((node.kind() == "module").then_some(node));
            depth == 0 || node.kind() == "module"
        });
        modules
    }

    pub fn module(&self, name: &str) -> Option<Node<'_>> {
        self.modules().into_iter().find(|&module| self.name_of(module) == name)
    }

    pub fn name_of(&self, module: Node) -> &str {
        self.text(module.child_by_field_name("name").expect("a module has a name"))
    }

    pub fn text(&self, node: Node) -> &str {
        &self.text[node.byte_range()]
    }

    pub fn place(&self, node: Node) -> Place {
        Place { source: self.source, start: node.start_byte() as u32, end: node.end_byte() as u32 }
    }

    fn ancestors(&self, bytes: Range<usize>) -> impl Iterator<Item = Node<'_>> {
        let innermost = self.tree.root_node().descendant_for_byte_range(bytes.start, bytes.end);
        std::iter::successors(innermost, Node::parent)
    }

    /// The right side of the substitution that has it at these bytes.
    pub fn substitute_at(&self, bytes: Range<usize>) -> Node<'_> {
        let found = self.ancestors(bytes).find(|node| node.kind() == "substitution");
        last(found.expect("the bytes are those of a substitute"))
    }

    pub fn is_announcement(&self, place: Place) -> bool {
        let mut ancestors = self.ancestors(place.start as usize..place.end as usize);
        ancestors.any(|node| node.kind() == "recursive_declaration")
    }

    /// The name of an identifier or of an operator's symbol, the same for all its spellings.
    pub fn symbol(&self, node: Node) -> String {
        match node.kind() {
            "identifier" | "identifier_ref" => self.text(node).to_owned(),
            "nat_number_set" => "Nat".to_owned(),
            "int_number_set" => "Int".to_owned(),
            "real_number_set" => "Real".to_owned(),
            "prefix_op_symbol" | "infix_op_symbol" | "postfix_op_symbol" => self.symbol(last(node)),
            kind => format!("\\{kind}"),
        }
    }

    /// A name, or an operator with its placeholders.
    pub(super) fn declared(&self, node: Node) -> Local {
        let placeholders = parts(node).into_iter().filter(|part| part.kind() == "placeholder");
        Local {
            name: self.symbol(node.child_by_field_name("name").unwrap_or(node)),
            parameters: placeholders.map(|_| 0).collect(),
        }
    }

    pub(super) fn parameters(&self, definition: Node) -> Vec<Local> {
        let mut cursor = definition.walk();
        let written = definition.children_by_field_name("parameter", &mut cursor);
        written.filter(|it| it.is_named() && !it.is_extra()).map(|it| self.declared(it)).collect()
    }

    pub fn string(&self, node: Node) -> String {
        unescape(self.text(node))
    }
}

/// The text within a string's quotes.
pub fn unescape(quoted: &str) -> String {
    let mut characters = quoted[1..quoted.len() - 1].chars();
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            't' => '\t',
            'r' => '\r',
            'f' => '\x0c',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}

fn no_module(source: &Source) -> report::Diagnostic {
    source.error(0..0, "this has no module").help("a module starts with `---- MODULE Name ----`")
}

/// Blanks comments and the text around the modules, leaving every byte at its offset.
/// PlusCal and prose are then never parsed, which is most of the parser's time.
pub fn without_comments(source: &Source) -> Result<String> {
    let text = source.text();
    let is_header = |at: usize| {
        text[at..].starts_with("----")
            && text[at..]
                .trim_start_matches('-')
                .trim_start_matches([' ', '\t'])
                .starts_with("MODULE")
    };
    let mut kept = String::with_capacity(text.len());
    let (mut modules, mut comments, mut in_line_comment) = (0, Vec::new(), false);
    while let Some(next) = text[kept.len()..].chars().next() {
        let (at, rest) = (kept.len(), &text[kept.len()..]);
        let is_code = comments.is_empty() && !in_line_comment;
        let (length, is_kept) = match next {
            '\n' | '\r' => {
                in_line_comment = false;
                (1, true)
            }
            '-' if is_code && is_header(at) => {
                modules += 1;
                (rest.len() - rest.trim_start_matches('-').len(), true)
            }
            _ if modules == 0 || in_line_comment => (next.len_utf8(), false),
            '(' if rest.starts_with("(*") => {
                comments.push(at);
                (2, false)
            }
            '*' if !is_code && rest.starts_with("*)") => {
                let start = comments.pop().expect("a comment is open");
                // Columns count characters, so those of several bytes stay, within the comment.
                if comments.is_empty() && !text[start..at].is_ascii() {
                    kept.replace_range(start.., "(*");
                    let inside = text[start + 2..at].chars();
                    kept.extend(
                        inside.map(|it| if it.is_ascii() && it != '\n' { ' ' } else { it }),
                    );
                }
                (2, comments.is_empty() && !text[start..at].is_ascii())
            }
            _ if !is_code => (next.len_utf8(), false),
            '\\' if rest.starts_with("\\*") => {
                in_line_comment = true;
                (2, false)
            }
            '=' if rest.starts_with("====") => {
                modules -= 1;
                (rest.len() - rest.trim_start_matches('=').len(), true)
            }
            '"' => (string_length(rest), true),
            _ => (next.len_utf8(), true),
        };
        if is_kept {
            kept.push_str(&rest[..length]);
        } else {
            kept.extend(std::iter::repeat_n(' ', length));
        }
    }
    match (comments.first(), modules) {
        (Some(&at), _) => Err(source.error(at..at + 2, "this comment is never closed")),
        (_, 1..) => Err(source
            .error(text.len()..text.len(), "the module does not end")
            .help("end it with `====`")),
        _ if kept.trim().is_empty() => Err(no_module(source)),
        _ => Ok(kept),
    }
}

fn string_length(rest: &str) -> usize {
    let mut is_escaped = true;
    let end = rest.find(|character| {
        let was_escaped = std::mem::take(&mut is_escaped);
        is_escaped = !was_escaped && character == '\\';
        character == '\n' || !was_escaped && character == '"'
    });
    end.map_or(rest.len(), |end| end + 1)
}
