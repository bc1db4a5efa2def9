//! Deciding whether what cannot run stops the kernel from being compiled.
//!
//! It does if the program's own code has it, or calls into the JDK with no way round it. On a path
//! that the JDK takes only sometimes, or that only builds an exception, it ends the launch if it is
//! reached.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Cell, Fact, Flow, Origin};
use crate::ir::{Body, Inst, Op, Place};
use crate::types::Name;
use crate::world::{Frame, MethodId, SiteId};

/// Why a kernel cannot run on the GPU.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub struct Refusal {
    /// What stands in the way.
    pub reason: String,
    /// The calls that lead there, innermost first.
    pub chain: Vec<Frame>,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Refusal {
        Refusal { reason, chain: Vec::new() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        self.chain.iter().try_for_each(|frame| write!(f, "\n\tat {frame}"))
    }
}

/// A reason, and the sites that lead to it, innermost first.
type Doom = (Name, Vec<SiteId>);

impl Flow {
    pub fn refusal(&self, entry: MethodId, bodies: &BTreeMap<MethodId, Body>) -> Option<Refusal> {
        let mut doomed = FxHashMap::default();
        let mut callers: FxHashMap<MethodId, Option<SiteId>> = FxHashMap::default();
        callers.insert(entry, None);
        let mut queue = VecDeque::from([entry]);
        while let Some(method) = queue.pop_front() {
            let (body, platform) = (&bodies[&method], self.world.is_platform(method));
            let error_paths = body.error_paths();
            for (index, block) in body.blocks.iter().enumerate() {
                if platform && error_paths[index] && index != 0 {
                    continue;
                }
                for inst in block.insts.iter().filter(|inst| !self.world[inst.site].throwing) {
                    if (!platform || method == entry)
                        && let Some((reason, mut sites)) = self.doom(inst, bodies, &mut doomed)
                    {
                        let above = |&site: &SiteId| callers[&self.world[site].method];
                        sites.extend(std::iter::successors(callers[&method], above));
                        return Some(self.refuse(&reason, &sites));
                    }
                    for callee in inst.op.callees() {
                        callers.entry(callee).or_insert_with(|| {
                            queue.push_back(callee);
                            Some(inst.site)
                        });
                    }
                }
            }
        }
        None
    }

    pub fn refuse(&self, reason: &str, sites: &[SiteId]) -> Refusal {
        let chain = sites.iter().flat_map(|&site| self.world.frames(site)).collect();
        Refusal { reason: reason.to_owned(), chain }
    }

    /// The refusal of an object that the host has found, at a line that reads its holder; or at the
    /// kernel's first line, if only the compiler's own code does.
    pub fn refuse_object(&self, reason: &str, holder: Cell) -> Refusal {
        let field = match holder {
            Cell::Supplied(array) if let Origin::Field(field) = self.shapes[array].origin => {
                Some(field)
            }
            Cell::Field(field) => Some(field),
            _ => None,
        };
        let insts = || self.methods.values().flat_map(|reached| reached.body.insts());
        let reads = |inst: &&Inst| matches!(inst.op, Op::Load(Place::Field(read) | Place::Static(read), _) if Some(read) == field);
        let own = insts().filter(|inst| self.world.is_the_programs(self.world[inst.site].method));
        let mut refusals = insts()
            .filter(reads)
            .chain(own)
            .map(|inst| self.refuse(reason, &self.route_to(inst.site)));
        refusals
            .find(|refusal| !refusal.chain.is_empty())
            .unwrap_or_else(|| reason.to_owned().into())
    }

    /// A site, followed by calls through which it can be reached from the entry.
    pub fn route_to(&self, site: SiteId) -> Vec<SiteId> {
        let above = |&site: &SiteId| {
            let inlined = std::iter::successors(Some(site), |&site| self.world[site].caller);
            self.methods[&self.world[inlined.last()?].method].caller
        };
        std::iter::successors(Some(site), above).collect()
    }

    /// Why an instruction can never complete, if that is because something is unsupported.
    fn doom(
        &self,
        inst: &Inst,
        bodies: &BTreeMap<MethodId, Body>,
        doomed: &mut FxHashMap<MethodId, Option<Doom>>,
    ) -> Option<Doom> {
        if let Op::Unsupported(reason) = &inst.op {
            return Some((reason.clone(), vec![inst.site]));
        }
        let callees = inst.op.callees();
        let never_returns = |&callee: &MethodId| {
            self.world.is_platform(callee) && *self.known(Cell::Result(callee)) == Fact::Never
        };
        let callee = *callees.first().filter(|_| callees.iter().all(never_returns))?;
        if !doomed.contains_key(&callee) {
            doomed.insert(callee, None);
            // What only builds an exception is no reason to refuse.
            let mut insts: Vec<_> = bodies[&callee].insts().collect();
            insts.retain(|inst| !self.world[inst.site].throwing);
            let found = insts.into_iter().find_map(|inst| self.doom(inst, bodies, doomed));
            doomed.insert(callee, found);
        }
        let (reason, mut sites) = doomed[&callee].clone()?;
        sites.push(inst.site);
        Some((reason, sites))
    }
}
