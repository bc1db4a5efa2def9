//! Class files. A method's code is decoded only when it is asked for.

mod code;
mod decode;
mod pool;

use std::sync::Arc;

pub use code::{Bootstrap, Code, Handle, Handler, Insn, Invoke, Literal, Member, Shuffle};
use pool::{Pool, Reader};

use crate::types::Name;

/// Why a class file cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(&'static str);

type Result<T> = std::result::Result<T, Malformed>;

/// Access flags.
pub mod access {
    pub const PUBLIC: u16 = 0x1;
    pub const PRIVATE: u16 = 0x2;
    pub const PROTECTED: u16 = 0x4;
    pub const STATIC: u16 = 0x8;
    pub const FINAL: u16 = 0x10;
    pub const SYNCHRONIZED: u16 = 0x20;
    pub const VOLATILE: u16 = 0x40;
    pub const INTERFACE: u16 = 0x200;
    pub const ABSTRACT: u16 = 0x400;
}

/// A class, read from a file or made by the compiler.
#[derive(Default)]
pub struct ClassFile {
    pub flags: u16,
    pub parent: Option<Name>,
    pub interfaces: Vec<Name>,
    pub fields: Vec<Definition>,
    pub methods: Vec<Definition>,
    pub source_file: Option<Name>,
    pool: Pool,
}

/// A field or a method.
pub struct Definition {
    pub flags: u16,
    pub name: Name,
    pub descriptor: Name,
    body: Body,
}

enum Body {
    Absent,
    Encoded(Vec<u8>),
    Made(Arc<Code>),
}

impl Definition {
    /// A member of a class that the compiler makes.
    pub fn new(flags: u16, name: &str, descriptor: &str, code: Option<Vec<Insn>>) -> Definition {
        let made =
            |insns: Vec<Insn>| Code { lines: vec![0; insns.len()], insns, ..Code::default() };
        let body = code.map_or(Body::Absent, |insns| Body::Made(Arc::new(made(insns))));
        Definition { flags, name: name.into(), descriptor: descriptor.into(), body }
    }
}

impl ClassFile {
    /// An empty final class, for the compiler to fill.
    pub fn made(interfaces: Vec<Name>) -> ClassFile {
        let parent = Some("java/lang/Object".into());
        ClassFile { flags: access::FINAL, parent, interfaces, ..ClassFile::default() }
    }

    /// `rename` is applied to its names and descriptors.
    pub fn parse(bytes: &[u8], rename: Option<fn(&str) -> String>) -> Result<ClassFile> {
        let mut input = Reader(bytes);
        if input.u32()? != 0xcafe_babe {
            return Err(Malformed("it is not a class file"));
        }
        input.u32()?;
        let mut pool = Pool::read(&mut input)?;
        rename.inspect(|rename| pool.rename(rename));
        let flags = input.u16()?;
        input.u16()?;
        let parent = pool.optional_class(input.u16()?)?;
        let interfaces = input.list(|input| pool.class(input.u16()?))?;
        let fields = input.list(|input| read_definition(input, &pool))?;
        let methods = input.list(|input| read_definition(input, &pool))?;
        let mut source_file = None;
        for (name, mut content) in read_attributes(&mut input, &pool)? {
            match &*name {
                "SourceFile" => source_file = Some(pool.name(content.u16()?)?),
                "BootstrapMethods" => pool.read_bootstraps(&mut content)?,
                _ => {}
            }
        }
        Ok(ClassFile { flags, parent, interfaces, fields, methods, source_file, pool })
    }

    /// The code of one of this class's methods; abstract and native ones have none.
    pub fn code(&self, method: &Definition) -> Result<Option<Arc<Code>>> {
        Ok(match &method.body {
            Body::Absent => None,
            Body::Encoded(bytes) => Some(Arc::new(decode::code(bytes, &self.pool)?)),
            Body::Made(code) => Some(code.clone()),
        })
    }

    /// Every `invokedynamic` constant of the class.
    pub fn dynamic_sites(&self) -> Vec<Arc<Bootstrap>> {
        self.pool.dynamic_sites()
    }
}

fn read_definition(input: &mut Reader<'_>, pool: &Pool) -> Result<Definition> {
    let flags = input.u16()?;
    let (name, descriptor) = (pool.name(input.u16()?)?, pool.name(input.u16()?)?);
    let code = read_attributes(input, pool)?.into_iter().find(|(name, _)| &**name == "Code");
    let body = code.map_or(Body::Absent, |(_, content)| Body::Encoded(content.0.to_vec()));
    Ok(Definition { flags, name, descriptor, body })
}

fn read_attributes<'a>(input: &mut Reader<'a>, pool: &Pool) -> Result<Vec<(Name, Reader<'a>)>> {
    input.list(|input| {
        let name = pool.name(input.u16()?)?;
        let length = input.u32()?;
        Ok((name, Reader(input.take(length as usize)?)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_and_cut_files_are_refused() {
        let message = |bytes: &[u8]| ClassFile::parse(bytes, None).err().unwrap().to_string();
        assert_eq!(message(b"PK\x03\x04...."), "it is not a class file");
        assert_eq!(message(b"\xca\xfe\xba\xbe\0\0\0\x3d\0\x09\x01"), "it is cut short");
    }
}
