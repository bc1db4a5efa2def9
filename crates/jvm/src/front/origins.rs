//! What the code round a lambda says of it, for reports.

use super::Lambda;
use super::link::loads;
use crate::classfile::{Insn, Literal};
use crate::types::{Name, Signature};
use crate::world::{ClassId, FieldId, World};

/// The name of the variable that a lambda's field has captured, if its class file has it.
pub fn captured_name(world: &World, field: FieldId) -> Option<Name> {
    let class = &world[world[field].owner];
    let (owner, site) = class.lambda.as_ref()?;
    let (file, target) = (&world[*owner].file, &Lambda::of(site)?.implementation.member);
    let method =
        file.methods.iter().find(|m| m.name == target.name && m.descriptor == target.descriptor)?;
    let position = class.fields.iter().position(|&own| own == field)?;
    let Insn::Load(_, slot) = loads(&Signature::of(&site.descriptor).parameters, 0)[position]
    else {
        return None;
    };
    let code = file.code(method).ok()??;
    code.parameters.iter().find(|(at, _)| *at == slot).map(|(_, name)| name.clone())
}

/// The block that a lambda is launched with, where that is written in constants just before it:
/// `launch(Grid.of(blocks, 256), () -> ...)`.
pub fn launched_block(world: &World, class: ClassId) -> Option<[u32; 3]> {
    let (owner, site) = world[class].lambda.as_ref()?;
    let (file, captured) = (&world[*owner].file, Signature::of(&site.descriptor).parameters.len());
    let mut blocks = Vec::new();
    let written = file.methods.iter().filter(|method| &*method.name != "$deserializeLambda$");
    for code in written.filter_map(|method| file.code(method).ok()?) {
        let targets = code.targets();
        for (at, _) in code
            .insns
            .iter()
            .enumerate()
            .filter(|(_, insn)| matches!(insn, Insn::InvokeDynamic(made) if made == site))
        {
            let call = at.checked_sub(captured + 1)?;
            let Insn::Invoke(_, grid) = &code.insns[call] else { return None };
            let axes = Signature::of(&grid.descriptor).parameters.len() / 2;
            let first =
                call.checked_sub(axes).filter(|_| &*grid.owner == "warpcheck/Grid" && axes > 0)?;
            let is_straight = targets.range(first + 1..=at).next().is_none()
                && code.insns[call + 1..at].iter().all(|insn| matches!(insn, Insn::Load(..)));
            let mut block = [1; 3];
            for (threads, insn) in block.iter_mut().zip(&code.insns[first..call]) {
                let Insn::Push(Literal::Bits(_, constant)) = insn else { return None };
                *threads =
                    u32::try_from(*constant).ok().filter(|&threads| is_straight && threads > 0)?;
            }
            blocks.push(block);
        }
    }
    blocks.dedup();
    blocks.first().copied().filter(|_| blocks.len() == 1)
}
