//! The operators that take values and give a value. The evaluator and the compiler share them.

use std::rc::Rc;

use itertools::{EitherOrBoth, Itertools};

use crate::names::Names;
use crate::value::{Sort, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Not,
    Equivalent,
    Equal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Negate,
    BitAnd,
    BitOr,
    BitXor,
    SetOf,
    TupleOf,
    /// Its arguments are keys and values in turn.
    MapOf,
    Cup,
    Cap,
    Minus,
    BigUnion,
    Cardinality,
    SetToSeq,
    Permutations,
    /// `@@`.
    Merge,
    Len,
    Head,
    Tail,
    Append,
    Concatenate,
    SubSeq,
    ToString,
    ToInteger,
}

/// A value, or what is wrong with the arguments.
pub type Computed<T = Value> = Result<T, String>;

impl Value {
    #[cold]
    pub fn is_not(&self, wanted: &str, names: &Names) -> String {
        format!("{} is not {wanted}", self.brief(names))
    }

    #[inline]
    pub fn as_bool(&self, names: &Names) -> Computed<bool> {
        if let Value::Bool(truth) = self {
            Ok(*truth)
        } else {
            Err(self.is_not("a Boolean", names))
        }
    }

    #[inline]
    pub fn as_int(&self, names: &Names) -> Computed<i32> {
        if let Value::Int(it) = self { Ok(*it) } else { Err(self.is_not("an integer", names)) }
    }

    #[inline]
    pub fn as_set(&self, names: &Names) -> Computed<&Rc<[Value]>> {
        if let Value::Set(it) = self { Ok(it) } else { Err(self.is_not("a set", names)) }
    }

    #[inline]
    pub fn as_sequence(&self, names: &Names) -> Computed<&Rc<[Value]>> {
        if let Value::Tuple(it) = self { Ok(it) } else { Err(self.is_not("a sequence", names)) }
    }

    #[inline]
    pub fn as_function(&self, names: &Names) -> Computed<&Value> {
        if self.sort() == Sort::Function { Ok(self) } else { Err(self.is_not("a function", names)) }
    }

    #[inline]
    pub fn equals(&self, other: &Value, names: &Names) -> Computed<bool> {
        if self.sort().is_comparable(other.sort()) {
            return Ok(self == other);
        }
        Err(format!("{} cannot be compared with {}", self.brief(names), other.brief(names)))
    }

    #[inline]
    pub fn apply(&self, key: &Value, names: &Names) -> Computed<&Value> {
        self.get(key).ok_or_else(|| match key {
            _ if self.sort() != Sort::Function => self.is_not("a function", names),
            Value::Str(name) if self.is_record() => {
                format!("{} has no field `{}`", self.brief(names), names.text(*name))
            }
            _ => format!("{} is not in the domain of {}", key.brief(names), self.brief(names)),
        })
    }
}

impl Operator {
    pub fn apply(self, args: &[Value], names: &Names) -> Computed {
        use Operator::*;
        let int = |at: usize| args[at].as_int(names);
        let sequence = |at: usize| args[at].as_sequence(names);
        Ok(match self {
            Not => Value::Bool(!args[0].as_bool(names)?),
            Equivalent => Value::Bool(args[0].as_bool(names)? == args[1].as_bool(names)?),
            Equal => Value::Bool(args[0].equals(&args[1], names)?),
            Less => Value::Bool(int(0)? < int(1)?),
            AtMost => Value::Bool(int(0)? <= int(1)?),
            Greater => Value::Bool(int(0)? > int(1)?),
            AtLeast => Value::Bool(int(0)? >= int(1)?),
            Negate => Subtract.arithmetic(0, int(0)?)?,
            Add | Subtract | Multiply | Divide | Modulo | Power | BitAnd | BitOr | BitXor => {
                self.arithmetic(int(0)?, int(1)?)?
            }
            SetOf => Value::set(args.into()),
            TupleOf => Value::Tuple(args.into()),
            MapOf => Value::function(args.iter().cloned().tuples().collect()),
            Cup | Cap | Minus => self.combine(args[0].as_set(names)?, args[1].as_set(names)?),
            BigUnion => {
                let mut all = Vec::new();
                for set in args[0].as_set(names)?.iter() {
                    all.extend_from_slice(set.as_set(names)?);
                }
                Value::set(all)
            }
            Cardinality => Value::Int(args[0].as_set(names)?.len() as i32),
            SetToSeq => Value::Tuple(args[0].as_set(names)?.clone()),
            Permutations => {
                let set = args[0].as_set(names)?;
                if set.len() > 10 {
                    return Err(format!("a set of {} has too many permutations", set.len()));
                }
                let function = |order| set.iter().cloned().zip::<Vec<_>>(order).collect();
                let orders = set.iter().cloned().permutations(set.len());
                Value::set(orders.map(function).map(Value::sorted_function).collect())
            }
            Merge => {
                let pairs = args[0].as_function(names)?.pairs();
                let pairs = pairs.chain(args[1].as_function(names)?.pairs());
                Value::function(pairs.map(|(key, value)| (key, value.clone())).collect())
            }
            Len | Tail | Concatenate | SubSeq if args[0].sort() == Sort::Str => {
                self.on_strings(args, names)?
            }
            Len => Value::Int(sequence(0)?.len() as i32),
            Head => sequence(0)?.first().ok_or("the empty sequence has no head")?.clone(),
            Tail => {
                Value::Tuple(sequence(0)?.get(1..).ok_or("the empty sequence has no tail")?.into())
            }
            Append => Value::Tuple(sequence(0)?.iter().chain(&args[1..]).cloned().collect()),
            Concatenate => {
                Value::Tuple(sequence(0)?.iter().chain(&sequence(1)?[..]).cloned().collect())
            }
            SubSeq => match (sequence(0)?, int(1)?, int(2)?) {
                (_, from, to) if from > to => Value::Tuple([].into()),
                (items, from @ 1.., to) if to as usize <= items.len() => {
                    Value::Tuple(items[from as usize - 1..to as usize].into())
                }
                (_, from, to) => {
                    return Err(format!("{from}..{to} is outside {}", args[0].brief(names)));
                }
            },
            ToInteger => match &args[0] {
                Value::Str(name) if let Ok(number) = names.text(*name).parse() => {
                    Value::Int(number)
                }
                other => return Err(other.is_not("the text of an integer", names)),
            },
            ToString => Value::Str(names.intern(&args[0].show(names).to_string())),
        })
    }

    #[inline]
    fn arithmetic(self, a: i32, b: i32) -> Computed {
        use Operator::*;
        let result = match self {
            Add => a.checked_add(b),
            Subtract => a.checked_sub(b),
            Multiply => a.checked_mul(b),
            Divide if b == 0 => return Err("division by zero".into()),
            Divide => a.checked_div(b).map(|it| it - i32::from(a % b != 0 && (a < 0) != (b < 0))),
            Modulo if b <= 0 => return Err(format!("the modulus {b} is not positive")),
            Modulo => Some(a.rem_euclid(b)),
            Power if b < 0 || (a, b) == (0, 0) => return Err(format!("{a}^{b} is undefined")),
            Power => a.checked_pow(b as u32),
            BitAnd => Some(a & b),
            BitOr => Some(a | b),
            _ => Some(a ^ b),
        };
        result
            .map(Value::Int)
            .ok_or_else(|| format!("computing with {a} and {b} overflows 32 bits"))
    }

    fn combine(self, a: &Rc<[Value]>, b: &Rc<[Value]>) -> Value {
        if let [only] = &b[..] {
            return Value::Set(match (self, a.binary_search(only)) {
                (Operator::Cup, Ok(_)) | (Operator::Minus, Err(_)) => a.clone(),
                (Operator::Cup, Err(at)) => {
                    a[..at].iter().chain([only]).chain(&a[at..]).cloned().collect()
                }
                (Operator::Minus, Ok(at)) => a[..at].iter().chain(&a[at + 1..]).cloned().collect(),
                (_, Ok(_)) => b.clone(),
                (_, Err(_)) => [].into(),
            });
        }
        let kept = a.iter().merge_join_by(b.iter(), Ord::cmp).filter(|sides| match self {
            Operator::Cup => true,
            Operator::Cap => sides.is_both(),
            _ => sides.is_left(),
        });
        Value::Set(kept.map(EitherOrBoth::into_left).cloned().collect())
    }

    /// A string is a sequence of characters.
    fn on_strings(self, args: &[Value], names: &Names) -> Computed {
        let spell = |arg: &Value| match arg {
            Value::Str(name) => {
                Value::Tuple(names.text(*name).chars().map(|it| Value::Int(it as i32)).collect())
            }
            _ => arg.clone(),
        };
        if self == Operator::Concatenate && args[1].sort() != Sort::Str {
            return Err(args[1].is_not("a string", names));
        }
        let result = self.apply(&args.iter().map(spell).collect_vec(), names)?;
        let Value::Tuple(codes) = result else { return Ok(result) };
        let character = |code: &Value| char::from_u32(code.as_int(names).ok()? as u32);
        Ok(Value::Str(names.intern(&codes.iter().filter_map(character).collect::<String>())))
    }
}
