//! A launch's arguments as one line of text: `a, b+4096, 1024, {c 7 0*12 ?}`.
//!
//! The injected library compiles this file too, so it uses only `std`.

use std::collections::BTreeMap;
use std::ops::Range;

/// The bytes in each number of a struct.
pub const WORD: usize = 4;
/// The bytes in a pointer.
pub const POINTER: usize = 8;
/// The alignment of what `cudaMalloc` returns.
pub const ALIGNMENT: u64 = 256;

/// The bytes of each allocation, by its number, from the boundary that its pointers are measured from.
pub type Extents = BTreeMap<usize, Range<i64>>;

/// The value of one parameter.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Argument {
    /// Its bytes, least significant first. `None` is any value, or part of a pointer.
    pub bytes: Vec<Option<u8>>,
    /// The addresses of device memory in it, in order.
    pub pointers: Vec<Pointer>,
}

/// Eight bytes of an argument that point into an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pointer {
    /// Its offset within the argument.
    pub at: usize,
    /// Its allocation, numbered within the launch. Different allocations do not overlap.
    pub allocation: usize,
    /// Its distance in bytes from a 256-byte boundary that the allocation's pointers all share.
    ///
    /// Equal offsets are one array used in place. Unequal ones may be overlapping views, or
    /// separate arrays that the program's own allocator cut from one allocation.
    pub offset: u64,
}

impl Argument {
    /// The unsigned value of up to eight bytes, if all of them are known.
    pub fn value(&self, bytes: Range<usize>) -> Option<u64> {
        let bytes = self.bytes.get(bytes).filter(|bytes| bytes.len() <= 8)?;
        bytes.iter().rev().try_fold(0, |value, &byte| Some(value << 8 | u64::from(byte?)))
    }

    /// The pointer that starts at this offset within the argument.
    pub fn pointer(&self, at: usize) -> Option<Pointer> {
        self.pointers.iter().copied().find(|pointer| pointer.at == at)
    }
}

/// Writes the arguments of one launch.
pub fn write(arguments: &[Argument]) -> String {
    arguments.iter().map(write_one).collect::<Vec<_>>().join(", ")
}

fn write_one(argument: &Argument) -> String {
    let size = argument.bytes.len();
    if size <= POINTER {
        match (argument.pointer(0), argument.value(0..size)) {
            (Some(pointer), _) => return write_pointer(pointer),
            (_, Some(value)) if size > 0 => return write_number(value, size),
            _ if argument.bytes.iter().all(Option::is_none) => return "?".to_owned(),
            _ => {}
        }
    }
    let (mut words, mut at) = (Vec::new(), 0);
    while at < size {
        let end = size.min(at + WORD);
        let (word, end) = match (argument.pointer(at), argument.value(at..end)) {
            (Some(pointer), _) => (write_pointer(pointer), at + POINTER),
            (_, Some(value)) => (write_number(value, end - at), end),
            _ => ("?".to_owned(), end),
        };
        words.push(word);
        at = end;
    }
    let runs = words.chunk_by(PartialEq::eq).map(|run| match run.len() {
        ..3 => run.join(" "),
        count => format!("{}*{count}", run[0]),
    });
    format!("{{{}}}", runs.collect::<Vec<_>>().join(" "))
}

/// Large numbers are mostly floats, masks and magic multipliers, which read better in hexadecimal.
fn write_number(value: u64, size: usize) -> String {
    let unused = 64 - 8 * size;
    let signed = (value << unused) as i64 >> unused;
    if signed.unsigned_abs() < 1 << 28 { signed.to_string() } else { format!("{value:#x}") }
}

fn write_pointer(pointer: Pointer) -> String {
    let name = name_of(pointer.allocation);
    if pointer.offset == 0 { name } else { format!("{name}+{}", pointer.offset) }
}

fn name_of(allocation: usize) -> String {
    match allocation {
        letter @ ..26 => char::from(b'a' + letter as u8).to_string(),
        number => format!("p{number}"),
    }
}

/// Writes extents as `a=0..4096 b=-512..1024`.
pub fn write_extents(extents: &Extents) -> String {
    let words = extents.iter().map(|(&number, bytes)| format!("{}={bytes:?}", name_of(number)));
    words.collect::<Vec<_>>().join(" ")
}

/// Reads the extents of the allocations that have these names.
pub fn read_extents(text: &str, names: &[&str]) -> Result<Extents, String> {
    let extent = |word: &str| {
        let read = || {
            let (name, bytes) = word.split_once('=')?;
            let (start, end) = bytes.split_once("..")?;
            let [start, end] = [start, end]
                .map(|end| end.parse::<i64>().ok().filter(|end| end.unsigned_abs() < 1 << 56));
            Some((name, start?..end?)).filter(|(_, bytes)| {
                bytes.start <= 0 && bytes.end >= 0 && bytes.start % ALIGNMENT as i64 == 0
            })
        };
        let (name, bytes) =
            read().ok_or(format!("`{word}` is not an extent, such as `a=-256..4000`"))?;
        let number = names.iter().position(|&known| known == name);
        Ok((number.ok_or(format!("no argument points into `{name}`"))?, bytes))
    };
    text.split_whitespace().map(extent).collect()
}

/// Reads the arguments of one launch, for parameters of these sizes. Allocations are numbered by
/// their place in `names`, to which new ones are added.
pub fn read<'a>(
    text: &'a str,
    sizes: &[usize],
    names: &mut Vec<&'a str>,
) -> Result<Vec<Argument>, String> {
    let parts: Vec<_> = text.split(',').map(str::trim).collect();
    let parts = if parts == [""] { &[] } else { &parts[..] };
    if parts.len() != sizes.len() {
        return Err(format!("{} arguments for {} parameters", parts.len(), sizes.len()));
    }
    parts.iter().zip(sizes).map(|(part, &size)| read_one(part, size, names)).collect()
}

fn read_one<'a>(text: &'a str, size: usize, names: &mut Vec<&'a str>) -> Result<Argument, String> {
    let misfit = || format!("`{text}` does not fill a parameter of {size} bytes exactly");
    let (words, width) = match text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Some(words) => (words, WORD),
        None => (text, size),
    };
    let mut argument = Argument::default();
    for run in words.split_whitespace() {
        let (word, count) = run.split_once('*').unwrap_or((run, "1"));
        let count: u32 = count.parse().map_err(|_| format!("`{count}` is not a count"))?;
        for _ in 0..count {
            let at = argument.bytes.len();
            if at >= size {
                if (size, text) == (0, "?") {
                    break;
                }
                return Err(misfit());
            }
            let width = width.min(size - at);
            if word == "?" {
                argument.bytes.resize(at + width, None);
            } else if word.starts_with(|first: char| first.is_ascii_alphabetic()) {
                argument.pointers.push(read_pointer(word, at, names)?);
                argument.bytes.resize(at + POINTER, None);
            } else {
                let value = read_number(word, width)?.to_le_bytes();
                argument.bytes.extend(value[..width].iter().copied().map(Some));
            }
        }
    }
    if argument.bytes.len() == size { Ok(argument) } else { Err(misfit()) }
}

fn read_number(word: &str, size: usize) -> Result<u64, String> {
    let value = match word.strip_prefix("0x") {
        Some(digits) => i128::from_str_radix(digits, 16),
        None => word.parse(),
    };
    let value = value.map_err(|_| format!("`{word}` is not an integer, a pointer or `?`"))?;
    if size > POINTER {
        return Err(format!("a parameter of {size} bytes is written in braces"));
    }
    let fits = (-(1 << (8 * size - 1))..1 << (8 * size)).contains(&value);
    fits.then_some(value as u64).ok_or(format!("{word} does not fit in {size} bytes"))
}

fn read_pointer<'a>(word: &'a str, at: usize, names: &mut Vec<&'a str>) -> Result<Pointer, String> {
    let (name, offset) = word.split_once('+').unwrap_or((word, "0"));
    let offset = offset.parse().ok().filter(|_| name.bytes().all(|b| b.is_ascii_alphanumeric()));
    let offset = offset.ok_or(format!("`{word}` is not a pointer, such as `a` or `a+16`"))?;
    let allocation = names.iter().position(|&known| known == name).unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    });
    Ok(Pointer { at, allocation, offset })
}
