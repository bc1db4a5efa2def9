//! What only the source's lines say of accesses: which member array one subscripts, and which
//! scalar accesses of a debug build are one vector access in an optimised build.

use std::collections::BTreeMap;

use kernel::*;

use crate::declaration::words;

/// CUDA's vector types that are aligned to their size, without the `u` of the unsigned ones.
const VECTORS: [(&str, u64); 13] = [
    ("char2", 2),
    ("char4", 4),
    ("short2", 4),
    ("short4", 8),
    ("int2", 8),
    ("int4", 16),
    ("float2", 8),
    ("float4", 16),
    ("long2", 16),
    ("longlong2", 16),
    ("double2", 16),
    ("half2", 4),
    ("bfloat162", 4),
];

/// Adds both kinds of fact to a kernel.
pub fn annotate(kernel: &mut Kernel) {
    let mut sources = Sources::default();
    let mut line = |kernel: &Kernel, place: Place| match kernel.places.in_library(place) {
        true => String::new(),
        false => sources.code(&kernel.places.locate(place)),
    };
    for place in additions_to_structs(kernel) {
        let code = line(kernel, place);
        let names = words(&code).filter(|(at, word)| code[at + word.len()..].starts_with('['));
        kernel.subscripted.extend(names.map(|(_, word)| (place, word.to_owned())));
    }
    for (first, bytes) in runs_of_scalars(kernel) {
        let Inst { op, ref args, place, .. } = kernel[first];
        // `make_float4(p[0], p[1], ..)` loads the same bytes one by one.
        if matches!(op, Op::Load(_)) && line(kernel, place).contains("[1]") {
            continue;
        }
        let additions = std::iter::successors(Some(args[0]), |&pointer| {
            let Inst { op, ref args, .. } = kernel[pointer];
            args.iter()
                .copied()
                .find(|&arg| op == Op::Binary(Binary::Add) && !kernel.targets(arg).is_empty())
        });
        let mut places = [place].into_iter().chain(additions.map(|pointer| kernel[pointer].place));
        if places.any(|place| casts_to_vector(&line(kernel, place), bytes))
            && let Op::Load(access) | Op::Store(access) = &mut kernel.insts[first.index()].op
        {
            access.alignment = bytes as u8;
        }
    }
}

/// The places at which something is added to a pointer to a struct that may have member arrays.
fn additions_to_structs(kernel: &Kernel) -> Vec<Place> {
    let has_arrays = |&value: &Value| {
        let &[region] = kernel.targets(value) else { return false };
        let Kind::Struct(members) = &kernel[region].element().kind else { return false };
        members.iter().any(|member| matches!(member.ty.kind, Kind::Array(..) | Kind::Struct(_)))
    };
    let additions = kernel.values().filter(|&value| kernel[value].op == Op::Binary(Binary::Add));
    let mut places: Vec<Place> =
        additions.filter(has_arrays).map(|value| kernel[value].place).collect();
    places.sort_unstable();
    places.dedup();
    places
}

/// The loads, or the stores, of one statement that lie side by side: the first, and all their bytes.
fn runs_of_scalars(kernel: &Kernel) -> Vec<(Value, u64)> {
    let (homes, mut groups) = (kernel.homes(), BTreeMap::<_, Vec<(i64, Value)>>::new());
    for inst in kernel
        .values()
        .filter(|&inst| kernel.alignment(inst).is_some() || kernel.is_global_access(inst))
    {
        let Inst { op, ref args, place, .. } = kernel[inst];
        if let Op::Load(access) | Op::Store(access) = op
            && (access.lanes, access.strength) == (1, Strength::Plain)
        {
            let (mut base, mut offset) = (args[0], 0i64);
            while kernel[base].op == Op::Binary(Binary::Add)
                && let Some(bytes) = kernel.constant(kernel[base].args[1])
            {
                (base, offset) = (kernel[base].args[0], offset.wrapping_add(bytes as i64));
            }
            let key = (homes[inst.index()], place, base, op.writes(), access.bytes);
            groups.entry(key).or_default().push((offset, inst));
        }
    }
    let runs = groups.into_iter().filter_map(|((.., writes, bytes), mut group)| {
        // nvcc stores a vector's elements from the last to the first, and a programmer does not.
        if writes {
            group.reverse();
        }
        let is_run =
            group.windows(2).all(|pair| pair[1].0.wrapping_sub(pair[0].0) == i64::from(bytes));
        (is_run && group.len() > 1).then(|| (group[0].1, group.len() as u64 * u64::from(bytes)))
    });
    runs.collect()
}

/// Whether some code has `float4 *`, `float4 &` or a macro such as `FLOAT4(`, for a vector of this size.
fn casts_to_vector(code: &str, bytes: u64) -> bool {
    words(code).any(|(at, word)| {
        let (name, after) = (word.to_lowercase(), code[at + word.len()..].trim_start());
        let is_cast = match name == word {
            true => after.trim_start_matches("const").trim_start().starts_with(['*', '&']),
            false => after.starts_with('(') && !name.contains("make"),
        };
        is_cast && VECTORS.iter().any(|&(vector, size)| size == bytes && name.ends_with(vector))
    })
}
