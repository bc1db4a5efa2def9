//! The constant pool.

use std::sync::Arc;

use super::{Bootstrap, Handle, Literal, Malformed, Member, Result};
use crate::types::{Name, Ty};

const WRONG_KIND: Malformed = Malformed("it names a constant of the wrong kind");

/// Big-endian input.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        self.0.split_off(..bytes).ok_or(Malformed("it is cut short"))
    }

    fn number(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(bytes)?.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
    }

    pub fn u8(&mut self) -> Result<u8> {
        Ok(self.number(1)? as u8)
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.number(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.number(4)? as u32)
    }

    /// A 16-bit count, then that many items.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.u16()?).map(|_| item(self)).collect()
    }
}

enum Entry {
    Unused,
    Ascii(Name),
    Utf16(Arc<[u16]>),
    Bits(Ty, i64),
    Class(u16),
    String(u16),
    Pair(u16, u16),
    Handle(u8, u16),
    MethodType(u16),
    Dynamic(u16, u16),
    CallSite(u16, u16),
}

#[derive(Default)]
pub struct Pool {
    entries: Vec<Entry>,
    bootstraps: Vec<(u16, Vec<u16>)>,
}

impl Pool {
    /// Replaces every name and descriptor.
    pub fn rename(&mut self, rename: impl Fn(&str) -> String) {
        for entry in &mut self.entries {
            if let Entry::Ascii(text) = entry {
                *text = rename(text).into();
            }
        }
    }

    pub fn read(input: &mut Reader<'_>) -> Result<Pool> {
        let count = usize::from(input.u16()?);
        let mut entries = vec![Entry::Unused];
        while entries.len() < count {
            let tag = input.u8()?;
            entries.push(match tag {
                1 => input.u16().and_then(|length| input.take(length.into())).map(text)?,
                3 => Entry::Bits(Ty::Int, (input.u32()? as i32).into()),
                4 => Entry::Bits(Ty::Float, input.u32()?.into()),
                5 => Entry::Bits(Ty::Long, input.number(8)? as i64),
                6 => Entry::Bits(Ty::Double, input.number(8)? as i64),
                7 | 19 | 20 => Entry::Class(input.u16()?),
                8 => Entry::String(input.u16()?),
                9..=12 => Entry::Pair(input.u16()?, input.u16()?),
                15 => Entry::Handle(input.u8()?, input.u16()?),
                16 => Entry::MethodType(input.u16()?),
                17 => Entry::Dynamic(input.u16()?, input.u16()?),
                18 => Entry::CallSite(input.u16()?, input.u16()?),
                _ => return Err(Malformed("it has a constant of an unknown kind")),
            });
            if matches!(tag, 5 | 6) {
                entries.push(Entry::Unused);
            }
        }
        Ok(Pool { entries, bootstraps: Vec::new() })
    }

    pub fn read_bootstraps(&mut self, input: &mut Reader<'_>) -> Result<()> {
        self.bootstraps = input.list(|input| Ok((input.u16()?, input.list(Reader::u16)?)))?;
        Ok(())
    }

    fn entry(&self, index: u16) -> &Entry {
        self.entries.get(usize::from(index)).unwrap_or(&Entry::Unused)
    }

    pub fn name(&self, index: u16) -> Result<Name> {
        match self.entry(index) {
            Entry::Ascii(name) => Ok(name.clone()),
            Entry::Utf16(units) => Ok(String::from_utf16_lossy(units).into()),
            _ => Err(WRONG_KIND),
        }
    }

    pub fn class(&self, index: u16) -> Result<Name> {
        let Entry::Class(name) = *self.entry(index) else { return Err(WRONG_KIND) };
        self.name(name)
    }

    pub fn optional_class(&self, index: u16) -> Result<Option<Name>> {
        (index != 0).then(|| self.class(index)).transpose()
    }

    fn name_and_type(&self, index: u16) -> Result<(Name, Name)> {
        let Entry::Pair(name, descriptor) = *self.entry(index) else { return Err(WRONG_KIND) };
        Ok((self.name(name)?, self.name(descriptor)?))
    }

    pub fn member(&self, index: u16) -> Result<Member> {
        let Entry::Pair(owner, rest) = *self.entry(index) else { return Err(WRONG_KIND) };
        let (name, descriptor) = self.name_and_type(rest)?;
        Ok(Member { owner: self.class(owner)?, name, descriptor })
    }

    pub fn literal(&self, index: u16) -> Result<Literal> {
        self.nested_literal(index, 0)
    }

    fn nested_literal(&self, index: u16, depth: u32) -> Result<Literal> {
        Ok(match *self.entry(index) {
            Entry::Bits(ty, bits) => Literal::Bits(ty, bits),
            Entry::String(text) => Literal::String(match self.entry(text) {
                Entry::Utf16(units) => units.clone(),
                _ => self.name(text)?.encode_utf16().collect(),
            }),
            Entry::Class(name) => Literal::Class(self.name(name)?),
            Entry::MethodType(descriptor) => Literal::MethodType(self.name(descriptor)?),
            Entry::Handle(kind, member) => {
                Literal::Handle(Handle { kind, member: self.member(member)? })
            }
            // The limit ends a constant that names itself.
            Entry::Dynamic(method, rest) | Entry::CallSite(method, rest) if depth < 8 => {
                let (handle, arguments) =
                    self.bootstraps.get(usize::from(method)).ok_or(WRONG_KIND)?;
                let Entry::Handle(_, method) = *self.entry(*handle) else { return Err(WRONG_KIND) };
                let arguments =
                    arguments.iter().map(|&index| self.nested_literal(index, depth + 1));
                let arguments = arguments.collect::<Result<_>>()?;
                let (name, descriptor) = self.name_and_type(rest)?;
                let method = self.member(method)?;
                Literal::Dynamic(Arc::new(Bootstrap { method, arguments, name, descriptor }))
            }
            _ => return Err(WRONG_KIND),
        })
    }

    pub fn call_site(&self, index: u16) -> Result<Arc<Bootstrap>> {
        let Entry::CallSite(..) = self.entry(index) else { return Err(WRONG_KIND) };
        let Literal::Dynamic(site) = self.literal(index)? else { return Err(WRONG_KIND) };
        Ok(site)
    }

    pub fn dynamic_sites(&self) -> Vec<Arc<Bootstrap>> {
        (0..self.entries.len()).filter_map(|index| self.call_site(index as u16).ok()).collect()
    }
}

/// Decodes the JVM's modified UTF-8, in which each UTF-16 unit is encoded by itself.
fn text(bytes: &[u8]) -> Entry {
    if let Some(ascii) = std::str::from_utf8(bytes).ok().filter(|text| text.is_ascii()) {
        return Entry::Ascii(ascii.into());
    }
    let units = bytes.chunk_by(|_, next| next & 0xc0 == 0x80).map(|unit| {
        let lead = u16::from(unit[0] & (0x7f >> unit[0].leading_ones().min(7)));
        unit[1..].iter().fold(lead, |sum, &byte| sum << 6 | u16::from(byte & 0x3f))
    });
    Entry::Utf16(units.collect())
}
