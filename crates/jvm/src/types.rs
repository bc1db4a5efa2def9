//! Java's value types and descriptors.

use std::sync::Arc;

/// A class, member or descriptor name. Classes are in internal form: `java/lang/String`, `[I`, `int`.
pub type Name = Arc<str>;

/// The type of a field, an array element or a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ty {
    Boolean,
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Ref,
}

impl Ty {
    pub const PRIMITIVES: [Ty; 8] =
        [Ty::Boolean, Ty::Byte, Ty::Char, Ty::Short, Ty::Int, Ty::Long, Ty::Float, Ty::Double];

    /// The type that a field descriptor names.
    pub fn of(descriptor: &str) -> Ty {
        let named = Ty::PRIMITIVES.into_iter().find(|ty| ty.descriptor() == descriptor);
        named.unwrap_or(Ty::Ref)
    }

    /// The type of a method's result, or `None` for `V`.
    pub fn of_result(descriptor: &str) -> Option<Ty> {
        (descriptor != "V").then(|| Ty::of(descriptor))
    }

    /// What this type becomes on the operand stack.
    pub fn widened(self) -> Ty {
        self.max(Ty::Int)
    }

    /// Whether a value takes two of the JVM's slots.
    pub fn is_wide(self) -> bool {
        matches!(self, Ty::Long | Ty::Double)
    }

    pub fn is_integral(self) -> bool {
        self <= Ty::Long
    }

    /// The size on the device.
    pub fn bytes(self) -> u32 {
        [1, 1, 2, 2, 4, 8, 4, 8, 8][self as usize]
    }

    pub fn descriptor(self) -> &'static str {
        ["Z", "B", "C", "S", "I", "J", "F", "D", "Ljava/lang/Object;"][self as usize]
    }

    pub fn keyword(self) -> &'static str {
        ["boolean", "byte", "char", "short", "int", "long", "float", "double", "ref"][self as usize]
    }

    /// The class that boxes this type.
    pub fn wrapper(self) -> String {
        let names = [
            "Boolean",
            "Byte",
            "Character",
            "Short",
            "Integer",
            "Long",
            "Float",
            "Double",
            "Object",
        ];
        format!("java/lang/{}", names[self as usize])
    }
}

/// A method descriptor, split into field descriptors.
#[derive(Debug, PartialEq)]
pub struct Signature<'a> {
    pub parameters: Vec<&'a str>,
    pub result: &'a str,
}

impl<'a> Signature<'a> {
    /// Splits a descriptor that the JVM has accepted.
    pub fn of(descriptor: &'a str) -> Signature<'a> {
        let mut rest = descriptor.strip_prefix('(').unwrap_or(descriptor);
        let mut parameters = Vec::new();
        while !rest.is_empty() && !rest.starts_with(')') {
            let element = rest.trim_start_matches('[');
            let last = if element.starts_with('L') { element.find(';').unwrap_or(0) } else { 0 };
            let (parameter, after) = rest.split_at(rest.len() - element.len() + last + 1);
            parameters.push(parameter);
            rest = after;
        }
        Signature { parameters, result: rest.trim_start_matches(')') }
    }
}

/// The class that a field descriptor names.
pub fn class_named_by(descriptor: &str) -> &str {
    match Ty::of(descriptor) {
        Ty::Ref => {
            descriptor.strip_prefix('L').map_or(descriptor, |name| name.trim_end_matches(';'))
        }
        primitive => primitive.keyword(),
    }
}

/// The field descriptor of a class.
pub fn descriptor_of(class: &str) -> String {
    match Ty::PRIMITIVES.into_iter().find(|ty| ty.keyword() == class) {
        Some(primitive) => primitive.descriptor().to_owned(),
        None if class.starts_with('[') => class.to_owned(),
        None => format!("L{class};"),
    }
}

/// A class's name as Java prints it.
pub fn dotted(class: &str) -> String {
    class.replace('/', ".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn descriptors_split_and_name_classes() {
        let signature = Signature::of("(I[[JLa/Lé;[LB;)V");
        assert_eq!(signature.parameters, ["I", "[[J", "La/Lé;", "[LB;"]);
        let classes: Vec<_> = signature.parameters.iter().map(|p| class_named_by(p)).collect();
        assert_eq!(classes, ["int", "[[J", "a/Lé", "[LB;"]);
        assert_eq!(
            classes.into_iter().map(descriptor_of).collect::<Vec<_>>(),
            signature.parameters
        );
    }
}
