//! Loads, stores, atomics and surfaces.

use memory_model::{Order, Scope};
use ptx::Operand;

use super::function::Frame;
use super::operand::{sign_of, width_of};
use crate::*;

const ATOMICS: [(&str, Rmw); 10] = [
    ("add", Rmw::Add),
    ("and", Rmw::And),
    ("or", Rmw::Or),
    ("xor", Rmw::Xor),
    ("exch", Rmw::Exchange),
    ("cas", Rmw::CompareAndSwap),
    ("inc", Rmw::Increment),
    ("dec", Rmw::Decrement),
    ("min", Rmw::Min),
    ("max", Rmw::Max),
];

/// Qualifiers that are understood, besides spaces, types, operations and cache levels.
const QUALIFIERS: &str = "weak volatile relaxed acquire release acq_rel cta cluster gpu sys \
    ca cg cs lu cv wb wt nc noftz to v2 v4 v8 b 1d 2d 3d a1d a2d trap zero";

fn rmw_named(word: &str) -> Option<Rmw> {
    ATOMICS.iter().find(|known| known.0 == word).map(|known| known.1)
}

/// The atomic operation that an opcode such as `add.noftz.f16` names.
pub fn update(b: &mut Builder, opcode: &str) -> Option<Update> {
    let (name, ty) = (opcode.split('.').next()?, opcode.rsplit('.').next()?);
    let sign = (!ty.contains('f')).then(|| sign_of(ty));
    Some(Update { operation: rmw_named(name)?, sign, function: b.function(opcode) })
}

/// The order and the scope that an opcode's words name, or else this order and the whole card.
pub fn ordering_named(words: &[&str], order: Order) -> Ordering {
    Ordering {
        order: Order::ALL.into_iter().find(|order| words.contains(&order.name())).unwrap_or(order),
        scope: Scope::ALL
            .into_iter()
            .find(|scope| words.contains(&scope.name()))
            .unwrap_or(Scope::Gpu),
    }
}

fn is_understood(word: &str) -> bool {
    ptx::type_bits(word).is_some()
        || space_named(word).is_some()
        || rmw_named(word).is_some()
        || word.starts_with("L1::")
        || word.starts_with("L2::")
        || QUALIFIERS.split(' ').any(|known| known == word)
}

/// The registers of a vector operand, if there are as many as the opcode says.
pub fn counted<'o, 'a>(words: &[&str], operand: &'o Operand<'a>) -> Option<&'o [Operand<'a>]> {
    let count = words.iter().find_map(|word| word.strip_prefix('v')?.parse().ok());
    Some(lanes(operand)).filter(|lanes| lanes.len() == count.unwrap_or(1))
}

pub fn space_named(word: &str) -> Option<Space> {
    match word.split("::").next()? {
        "global" => Some(Space::Global),
        "suld" | "sust" => Some(Space::Image),
        "shared" => Some(Space::Shared),
        "const" => Some(Space::Constant),
        "local" | "param" => Some(Space::Private),
        _ => None,
    }
}

pub fn lanes<'o, 'a>(operand: &'o Operand<'a>) -> &'o [Operand<'a>] {
    match operand {
        Operand::Vector(lanes) => lanes,
        _ => std::slice::from_ref(operand),
    }
}

/// An address for a cell of an image or a surface, so that distinct cells do not overlap.
pub fn cell(b: &mut Builder, handle: Value, coordinates: &[Value], x_shift: u64) -> Value {
    let parts = coordinates.iter().zip([x_shift, 24, 44]);
    parts.fold(handle, |address, (&coordinate, shift)| {
        let wide = b.resize(coordinate, 64, Sign::Signed);
        let offset = b.with(Binary::Shl, wide, shift);
        b.binary(Binary::Add, address, offset)
    })
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn memory(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        if !words[1..].iter().all(|word| is_understood(word)) {
            return None;
        }
        let ty = words.iter().rfind(|word| ptx::type_bits(word).is_some());
        match (words[0], operands) {
            ("cvta", [result, source]) if self.binds_frame(result, source) => Some(()),
            ("cvta", [result, source]) => {
                let address = self.read(source, ty?)?;
                self.write(result, address, Sign::Unsigned)
            }
            ("isspacep", [result, source]) => {
                let address = self.read(source, "u64")?;
                let inside = self.b().pure(&words.join("."), &[address], 1);
                self.write(result, inside, Sign::Unsigned)
            }
            ("ld" | "ldu" | "suld", [results, address, ..])
            | ("st" | "sust", [address, results, ..]) => {
                self.transfer(words, ty?, address, counted(words, results)?)
            }
            ("atom", [result, address, sources @ ..]) => {
                self.atomic(words, ty?, address, sources, result)
            }
            ("red", [address, sources @ ..]) => {
                self.atomic(words, ty?, address, sources, &Operand::Name("_"))
            }
            _ => None,
        }
    }

    fn access(&mut self, words: &[&str], ty: &str) -> Option<Access> {
        let space = words.iter().find_map(|word| space_named(word));
        let orders = ["relaxed", "acquire", "release", "acq_rel"];
        let atomic = matches!(words[0], "atom" | "red") || words.iter().any(|w| orders.contains(w));
        let strength = match atomic {
            true if words.contains(&"cta") || words.contains(&"cluster") => Strength::BlockAtomic,
            true => Strength::Atomic,
            false if words.contains(&"volatile") => Strength::Volatile,
            false => Strength::Plain,
        };
        let ordering = match strength {
            Strength::Plain => Ordering::WEAK,
            Strength::Volatile => Ordering { order: Order::Relaxed, scope: Scope::Sys },
            _ => ordering_named(words, Order::Relaxed),
        };
        let coherent = !matches!(words[0], "ldu" | "suld") && !words.contains(&"nc");
        let bytes = Some(width_of(ty)? / 8).filter(|&bytes| bytes > 0)?;
        let plain = Access::plain(space.unwrap_or(Space::Generic), bytes);
        Some(Access { strength, ordering, coherent, ..plain })
    }

    /// Loads into registers, or stores from them, lane by lane.
    fn transfer(
        &mut self,
        words: &[&str],
        ty: &str,
        address: &Operand<'a>,
        lanes: &[Operand<'a>],
    ) -> Option<()> {
        let (access, count) = (self.access(words, ty)?, u8::try_from(lanes.len()).ok()?);
        let is_cell = access.space == Space::Image;
        let alignment = if is_cell { 1 } else { access.bytes.checked_mul(count)? };
        let access = Access { lanes: count, alignment, ..access };
        let base = match address {
            Operand::Address(parts) if words[0].starts_with("su") => {
                let [handle, at] = &parts[..] else { return None };
                let handle = self.read(handle, "u64")?;
                let coordinates = self::lanes(at).iter().map(|part| self.read(part, "s32"));
                let mut coordinates: Vec<Value> = coordinates.collect::<Option<_>>()?;
                // A layer comes first, and padding last.
                coordinates.truncate(3);
                if words.contains(&"a1d") || words.contains(&"a2d") {
                    coordinates.rotate_left(1);
                }
                cell(self.b(), handle, &coordinates, 0)
            }
            _ => self.address(address)?,
        };
        // A lane with `_` is not accessed.
        for (lane, register) in (0..).zip(lanes).filter(|lane| *lane.1 != Operand::Name("_")) {
            let access = Access { lane, ..access };
            let address = self.element(base, lane.into(), access);
            if words[0].ends_with("st") {
                let value = self.read(register, ty)?;
                self.b().push(Op::Store(access), &[address, value], 0);
            } else {
                let value = self.b().push(Op::Load(access), &[address], access.bytes * 8);
                self.write(register, value, sign_of(ty))?;
            }
        }
        Some(())
    }

    fn atomic(
        &mut self,
        words: &[&str],
        ty: &str,
        address: &Operand<'a>,
        sources: &[Operand<'a>],
        result: &Operand<'a>,
    ) -> Option<()> {
        let operation = *words.iter().find(|word| rmw_named(word).is_some())?;
        let (access, base) = (self.access(words, ty)?, self.address(address)?);
        let sources = sources.get(..if operation == "cas" { 2 } else { 1 })?;
        // A vector's elements are each atomic on their own. Only addition has a scalar form for all types.
        let count = Some(counted(words, &sources[0])?.len())
            .filter(|&count| count == 1 || operation == "add")?;
        let flush = if words.contains(&"noftz") { ".noftz" } else { "" };
        let update = update(self.b(), &format!("{operation}{flush}.{ty}"))?;
        let mut olds = Vec::new();
        for lane in 0..count {
            let mut args = vec![self.element(base, lane as u64, access)];
            for source in sources {
                args.push(self.read(lanes(source).get(lane)?, ty)?);
            }
            let together = if lane == 0 { u8::try_from(count).ok()? } else { 1 };
            let access = Access { alignment: access.bytes.checked_mul(together)?, ..access };
            olds.push(self.b().push(Op::Atomic(access, update), &args, access.bytes * 8));
        }
        let mut results = lanes(result).iter().zip(olds);
        results.try_for_each(|(register, old)| self.write(register, old, sign_of(ty)))
    }

    /// The address of a vector's element.
    fn element(&mut self, base: Value, lane: u64, access: Access) -> Value {
        match lane * u64::from(access.bytes) {
            0 => base,
            offset => self.b().with(Binary::Add, base, offset),
        }
    }
}
