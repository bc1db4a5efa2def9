//! The source's names and types, from the DWARF that a debug build writes as `.b8` lists.

use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, constants as dw};
use rustc_hash::FxHashMap;

use crate::lexer::{Kind as TokenKind, Lexer, integer};
use crate::{Item, Module, type_bits};

/// What a module's debug sections say. Empty when it has none.
#[derive(Debug, Default)]
pub struct DebugInfo<'a> {
    /// Each function's parameters, by its linkage name.
    pub parameters: FxHashMap<String, Vec<Named>>,
    /// The source's variables within each symbol: one for an array, many for a stack frame.
    pub variables: FxHashMap<&'a str, Vec<Named>>,
}

/// A variable, a parameter or a field.
#[derive(Clone, Debug)]
pub struct Named {
    /// Its name; empty for a base class.
    pub name: String,
    /// Its offset in bytes within its symbol or struct.
    pub offset: u64,
    /// Its type.
    pub ty: Arc<Type>,
}

/// A source type.
#[derive(Debug, Default)]
pub struct Type {
    /// Its size, or 0 when unknown.
    pub bytes: u64,
    /// What it is made of.
    pub kind: Kind,
}

/// The kinds of [`Type`].
#[derive(Debug, Default)]
pub enum Kind {
    /// A signed integer or an enumeration.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// A truth value.
    Bool,
    /// A floating-point number.
    Float,
    /// A pointer or a reference, with its target.
    Pointer(Arc<Type>),
    /// An array, with its element and its extents.
    Array(Arc<Type>, Vec<u64>),
    /// A struct, a union or a short vector.
    Struct(Vec<Named>),
    /// Anything else.
    #[default]
    Other,
}

/// One entry of the DWARF tree, with the attributes that matter here.
#[derive(Default)]
struct Entry {
    tag: Option<DwTag>,
    name: Option<String>,
    linkage: Option<String>,
    numbers: Vec<(DwAt, u64)>,
    /// A symbol's number and an offset within it.
    location: Option<(usize, u64)>,
    children: Vec<u64>,
}

impl Entry {
    fn number(&self, attribute: DwAt) -> Option<u64> {
        self.numbers.iter().find(|(name, _)| *name == attribute).map(|&(_, value)| value)
    }
}

/// Reads the debug sections. Damaged ones read as absent, which costs only names and precision.
pub fn read<'a>(module: &Module<'a>) -> DebugInfo<'a> {
    let mut symbols = vec![""];
    let mut section = |wanted: &str| {
        let bodies = module.items.iter().filter_map(|item| match item {
            Item::Section(name, body) if *name == wanted => Some(*body),
            _ => None,
        });
        bodies.flat_map(|body| assemble(body, &mut symbols)).collect::<Vec<u8>>()
    };
    let entries = entries(&section(".debug_info"), &section(".debug_abbrev")).unwrap_or_default();
    let mut types = Types { entries: &entries, known: FxHashMap::default(), depth: 0 };
    let mut info = DebugInfo::default();
    for entry in entries.values() {
        if let Some((symbol, offset)) = entry.location
            && let Some(&symbol) = symbols.get(symbol)
        {
            info.variables.entry(symbol).or_default().push(types.named(entry, offset));
        }
        if entry.tag == Some(dw::DW_TAG_subprogram) && entry.number(dw::DW_AT_low_pc).is_some() {
            let declared = origin(&entries, entry);
            let name = [&entry.linkage, &declared.linkage, &declared.name].into_iter().flatten();
            if let Some(name) = name.into_iter().next() {
                let children = entry.children.iter().map(|child| &entries[child]);
                let parameters = children.filter(|e| e.tag == Some(dw::DW_TAG_formal_parameter));
                let parameters = parameters.map(|child| types.named(child, 0)).collect();
                info.parameters.insert(name.clone(), parameters);
            }
        }
    }
    info
}

/// The bytes of a section. A 64-bit symbol becomes its index in `symbols`.
fn assemble<'a>(body: &'a str, symbols: &mut Vec<&'a str>) -> Vec<u8> {
    let (mut bytes, mut size, mut fresh) = (Vec::new(), 1, false);
    let mut lexer = Lexer::new(body);
    loop {
        let token = lexer.next();
        let value = match token.kind {
            TokenKind::End => return bytes,
            TokenKind::Mark(mark) => {
                fresh = mark == b',';
                continue;
            }
            TokenKind::Directive if let Some(bits @ ..=64) = type_bits(&token.text[1..]) => {
                (size, fresh) = (bits as usize / 8, true);
                continue;
            }
            _ if !fresh => continue,
            TokenKind::Word if size == 8 => {
                symbols.push(token.text);
                symbols.len() as u64 - 1
            }
            _ => integer(token.text).unwrap_or(0),
        };
        bytes.extend(&value.to_le_bytes()[..size]);
        fresh = false;
    }
}

type Entries = FxHashMap<u64, Entry>;

fn entries(info: &[u8], abbreviations: &[u8]) -> gimli::Result<Entries> {
    let mut entries = Entries::default();
    let mut units = gimli::DebugInfo::new(info, LittleEndian).units();
    while let Some(unit) = units.next()? {
        let base = unit.offset().as_debug_info_offset().map_or(0, |offset| offset.0 as u64);
        let table = unit.abbreviations(&gimli::DebugAbbrev::new(abbreviations, LittleEndian))?;
        let mut cursor = unit.entries(&table);
        let mut parents: Vec<u64> = Vec::new();
        while let Some((step, die)) = cursor.next_dfs()? {
            parents.truncate(parents.len().saturating_add_signed(step - 1));
            let id = base + die.offset().0 as u64;
            if let Some(parent) = parents.last().and_then(|parent| entries.get_mut(parent)) {
                parent.children.push(id);
            }
            parents.push(id);
            let mut entry = Entry { tag: Some(die.tag()), ..Entry::default() };
            let mut attributes = die.attrs();
            while let Some(attribute) = attributes.next()? {
                record(&mut entry, attribute.name(), attribute.raw_value(), base, unit.encoding());
            }
            entries.insert(id, entry);
        }
    }
    Ok(entries)
}

fn record(
    entry: &mut Entry,
    name: DwAt,
    value: AttributeValue<EndianSlice<'_, LittleEndian>>,
    unit: u64,
    encoding: gimli::Encoding,
) {
    let number = match value {
        AttributeValue::String(text) => {
            let text = Some(text.to_string_lossy().into_owned());
            match name {
                dw::DW_AT_name => entry.name = text,
                dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => entry.linkage = text,
                _ => {}
            }
            None
        }
        AttributeValue::UnitRef(offset) => Some(unit.wrapping_add(offset.0 as u64)),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0 as u64),
        AttributeValue::Addr(address) => Some(address),
        AttributeValue::Flag(flag) => Some(flag.into()),
        AttributeValue::Block(code) | AttributeValue::Exprloc(gimli::Expression(code)) => {
            let (mut symbol, mut offset) = (None, 0);
            let mut operations = gimli::Expression(code).operations(encoding);
            while let Ok(Some(operation)) = operations.next() {
                match operation {
                    gimli::Operation::Address { address } => symbol = Some(address as usize),
                    gimli::Operation::PlusConstant { value } => offset = value,
                    _ => return,
                }
            }
            if name == dw::DW_AT_location {
                entry.location = symbol.map(|symbol| (symbol, offset));
            }
            Some(offset)
        }
        other => other.udata_value(),
    };
    entry.numbers.extend(number.map(|number| (name, number)));
}

/// The entry that holds the name and type of an inlined or separately declared one.
fn origin<'e>(entries: &'e Entries, entry: &'e Entry) -> &'e Entry {
    let link = entry.number(dw::DW_AT_abstract_origin).or(entry.number(dw::DW_AT_specification));
    link.and_then(|id| entries.get(&id)).unwrap_or(entry)
}

/// nvcc makes a base class a member, named like `__b_4Base`. Its fields are the struct's own, unless
/// one has a namesake there; then they go by the class's name.
fn with_bases(mut members: Vec<Named>) -> Vec<Named> {
    fn names<'m>(member: &'m Named, found: &mut Vec<&'m str>) {
        match &member.ty.kind {
            Kind::Struct(inner) if member.name.is_empty() || member.name.starts_with("__b_") => {
                inner.iter().for_each(|child| names(child, found))
            }
            _ => found.push(&member.name),
        }
    }
    let mut all = Vec::new();
    members.iter().for_each(|member| names(member, &mut all));
    let rename = |member: &Named| {
        let (class, mut inherited) = (member.name.strip_prefix("__b_")?, Vec::new());
        names(member, &mut inherited);
        let is_hidden =
            inherited.iter().any(|name| all.iter().filter(|other| *other == name).count() > 1);
        Some(
            if is_hidden { class.trim_start_matches(|c: char| c.is_ascii_digit()) } else { "" }
                .to_owned(),
        )
    };
    let renamed: Vec<Option<String>> = members.iter().map(rename).collect();
    for (member, name) in members.iter_mut().zip(renamed) {
        member.name = name.unwrap_or(std::mem::take(&mut member.name));
    }
    members
}

struct Types<'e> {
    entries: &'e Entries,
    known: FxHashMap<u64, Arc<Type>>,
    depth: u32,
}

impl<'e> Types<'e> {
    fn named(&mut self, entry: &'e Entry, offset: u64) -> Named {
        let entry = origin(self.entries, entry);
        Named { name: entry.name.clone().unwrap_or_default(), offset, ty: self.type_of(entry) }
    }

    fn type_of(&mut self, owner: &Entry) -> Arc<Type> {
        let Some(id) = owner.number(dw::DW_AT_type) else { return Arc::default() };
        let Some(entry) = self.entries.get(&id).filter(|_| self.depth < 200) else {
            return Arc::default();
        };
        if let Some(known) = self.known.get(&id) {
            return known.clone();
        }
        // A type that points to itself finds this stand-in.
        let bytes = entry.number(dw::DW_AT_byte_size).unwrap_or(0);
        self.known.insert(id, Arc::new(Type { bytes, kind: Kind::Other }));
        self.depth += 1;
        let ty = self.build(entry, bytes);
        self.depth -= 1;
        self.known.insert(id, ty.clone());
        ty
    }

    fn build(&mut self, entry: &'e Entry, bytes: u64) -> Arc<Type> {
        let entries = self.entries;
        let children = entry.children.iter().map(|child| &entries[child]);
        let kind = match entry.tag.unwrap_or(dw::DW_TAG_null) {
            dw::DW_TAG_base_type => {
                match gimli::DwAte(entry.number(dw::DW_AT_encoding).unwrap_or(0) as u8) {
                    dw::DW_ATE_float => Kind::Float,
                    dw::DW_ATE_boolean => Kind::Bool,
                    dw::DW_ATE_signed | dw::DW_ATE_signed_char => Kind::Signed,
                    _ => Kind::Unsigned,
                }
            }
            dw::DW_TAG_enumeration_type => Kind::Signed,
            dw::DW_TAG_pointer_type
            | dw::DW_TAG_reference_type
            | dw::DW_TAG_rvalue_reference_type => {
                return Arc::new(Type { bytes: 8, kind: Kind::Pointer(self.type_of(entry)) });
            }
            dw::DW_TAG_array_type => return self.array(entry, bytes),
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                let fields = children.filter_map(|field| {
                    Some(self.named(field, field.number(dw::DW_AT_data_member_location)?))
                });
                Kind::Struct(with_bases(fields.collect()))
            }
            _ => return self.type_of(entry),
        };
        Arc::new(Type { bytes, kind })
    }

    fn array(&mut self, entry: &Entry, stated_bytes: u64) -> Arc<Type> {
        let mut element = self.type_of(entry);
        let extent = |range: &Entry| {
            let last = range.number(dw::DW_AT_upper_bound).map(|last| last.wrapping_add(1));
            range.number(dw::DW_AT_count).or(last).unwrap_or(0)
        };
        let mut extents: Vec<u64> =
            entry.children.iter().map(|child| extent(&self.entries[child])).collect();
        let bytes = extents.iter().fold(element.bytes, |size, &count| size.saturating_mul(count));
        let bytes = bytes.max(stated_bytes);
        if entry.number(dw::DW_AT_GNU_vector).is_some() {
            let lanes = "xyzw".chars().zip(0..extents.first().copied().unwrap_or(0));
            let lanes = lanes.map(|(name, lane)| Named {
                name: name.into(),
                offset: element.bytes.saturating_mul(lane),
                ty: element.clone(),
            });
            return Arc::new(Type { bytes, kind: Kind::Struct(lanes.collect()) });
        }
        if let Kind::Array(inner, inner_extents) = &element.clone().kind {
            extents.extend(inner_extents);
            element = inner.clone();
        }
        Arc::new(Type { bytes, kind: Kind::Array(element, extents) })
    }
}
