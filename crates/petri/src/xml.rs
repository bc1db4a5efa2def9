//! XML whose errors point into its file. A document type, and so an external entity, is refused.

use report::{Diagnostic, Source};
use roxmltree::{Document, Node};

use crate::Result;

/// The deepest that elements may nest.
const MAX_DEPTH: usize = 500;

pub struct File<'a> {
    source: &'a Source,
    pub document: Document<'a>,
}

pub fn elements<'a>(node: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(Node::is_element)
}

pub fn child<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    elements(node).find(|it| it.has_tag_name(name))
}

pub fn text(node: Node) -> String {
    node.children()
        .filter(Node::is_text)
        .filter_map(|it| it.text())
        .collect::<String>()
        .trim()
        .to_owned()
}

/// The parser recurses, so this is looked at first. It may count too many, in comments, but never too few.
fn too_deep(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    text.match_indices('<').map(|it| it.0).find(|&at| {
        let tag = text[at + 1..].split('<').next().unwrap_or_default().trim_end();
        match tag.as_bytes().first() {
            Some(b'/') => depth = depth.saturating_sub(1),
            Some(b'!' | b'?') => {}
            _ => depth += usize::from(!tag.ends_with("/>")),
        }
        depth > MAX_DEPTH
    })
}

impl<'a> File<'a> {
    pub fn parse(source: &'a Source, root: &str) -> Result<File<'a>> {
        if let Some(at) = too_deep(source.text()) {
            return Err(source.error(at..at + 1, format!("elements nest over {MAX_DEPTH} deep")));
        }
        let document = Document::parse(source.text()).map_err(|cause| {
            Diagnostic::error(format!("{} is not XML that can be read: {cause}", source.name()))
        })?;
        let file = File { source, document };
        match file.document.root_element() {
            element if element.has_tag_name(root) => Ok(file),
            element => Err(file.error(element, format!("expected `<{root}>`"))),
        }
    }

    pub fn error(&self, node: Node, message: impl Into<String>) -> Diagnostic {
        let start = node.range().start;
        let tag = self.source.text()[start..].find('>').map_or(1, |end| end + 1);
        self.source.error(start..start + tag, message)
    }

    pub fn attribute(&self, node: Node<'a, 'a>, name: &str) -> Result<&'a str> {
        node.attribute(name)
            .map(str::trim)
            .ok_or_else(|| self.error(node, format!("this has no `{name}`")))
    }

    pub fn required(&self, node: Node<'a, 'a>, name: &str) -> Result<Node<'a, 'a>> {
        child(node, name).ok_or_else(|| self.error(node, format!("this has no `<{name}>`")))
    }

    pub fn number(&self, node: Node) -> Result<i32> {
        let number = text(node).parse().ok().filter(|&it| it >= 0);
        number.ok_or_else(|| {
            self.error(node, format!("`{}` is not a number from 0 to {}", text(node), i32::MAX))
        })
    }
}
