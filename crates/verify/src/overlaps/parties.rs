//! Tells a race of a [`Pair`] in terms of its two kernels: their threads, sizes and arrays.

use host::{Amount, Description};
use kernel::pair::{EARLIER, Pair, launch_parameter};
use kernel::{Region, Special};

use super::Overlap;
use crate::findings::{Finding, FindingKind, Site, tuple};
use crate::launches::site;

pub struct Parties<'p> {
    pub pair: &'p Pair,
    pub launch: &'p Description,
    /// The later kernel's name, and the earlier one's.
    pub names: [&'p str; 2],
}

impl Parties<'_> {
    /// The array through which a kernel's line reaches the memory of another array.
    fn own_array(&self, side: usize, site: &Site, shown: &Region) -> Option<&Region> {
        let kernel = &self.pair.kernel;
        let allocation = |region: &Region| Some(self.launch.pointer(&region.origin)?.allocation);
        let mut accesses = self.pair.accesses(side);
        let found = accesses.find(|&(access, region)| {
            kernel.places.locate(kernel[access].place) == site.location
                && allocation(&kernel[region]) == Some(allocation(shown).unwrap_or(usize::MAX))
        });
        found.map(|(_, region)| &kernel[region])
    }

    /// A label's element, such as `a[3]`, as an element of another array in the same allocation.
    fn rebased(&self, element: &str, from: &Region, to: &Region) -> Option<String> {
        let index: i64 = element.strip_prefix(&from.name)?.trim_matches(['[', ']']).parse().ok()?;
        let [start, own] = [from, to].map(|region| self.launch.pointer(&region.origin));
        let distance = match (start?.offset, own?.offset) {
            (Amount::Constant(start), Amount::Constant(own)) => start.checked_sub(own)?,
            (start, own) => (start == own).then_some(0)?,
        };
        Some(to.describe(index.checked_mul(from.element().bytes as i64)?.checked_add(distance)?))
    }

    pub fn translate(&self, finding: &mut Finding, overlap: &dyn Overlap) {
        let inputs = finding.witness.as_mut().map(|witness| std::mem::take(&mut witness.inputs));
        let (added, own): (Vec<String>, _) = inputs.into_iter().flatten().partition(|input| {
            input.split_once(" = ").is_some_and(|(name, _)| self.pair.adds_parameter(name))
        });
        let triple = |side: usize, special: fn(u8) -> Special, default: u32| {
            [0, 1, 2].map(|axis| {
                let start = format!("{} = ", launch_parameter(side, special(axis)));
                let given = added.iter().find_map(|input| input.strip_prefix(&start)?.parse().ok());
                given.unwrap_or(default)
            })
        };
        let regions = &self.pair.kernel.regions;
        let shown = regions.iter().find(|region| Some(&region.name) == finding.array.as_ref());
        for site in &mut finding.locations {
            let Some(mut id) = site.thread else { continue };
            let who =
                |thread| format!("thread {} of block {} ", tuple(thread, 0), tuple(id.block, 0));
            let (side, mut what) =
                (id.thread[2] as usize, site.label.replacen(&who(id.thread), "", 1));
            if let Some(shown) = shown
                && let Some(own) = self.own_array(side, site, shown)
                && let Some(element) = what.split('`').nth(1)
            {
                let own_element = self.rebased(element, shown, own).unwrap_or(own.name.clone());
                what = what.replacen(&format!("`{element}`"), &format!("`{own_element}`"), 1);
                if side == 0 {
                    finding.array = Some(own.name.clone());
                }
            }
            let thread = triple(side, Special::Thread, 0);
            site.label =
                format!("in `{}`, {}{}", self.names[side], who(thread), what.replace(EARLIER, ""));
            id.thread = thread;
            site.thread = Some(id);
        }
        let label = format!("`{}` is launched here, and may still be running", self.names[1]);
        finding.locations.extend(site(overlap.places()[1].as_deref(), &label));
        if let Some(witness) = &mut finding.witness {
            (witness.block, witness.grid) =
                (triple(0, Special::BlockSize, 1), triple(0, Special::GridSize, 1));
            witness.inputs = own;
        }
        finding.array = finding.array.take().map(|array| array.replace(EARLIER, ""));
        let doubt = if finding.confirmed { "" } else { "possible " };
        let array = finding.array.as_deref().unwrap_or_default();
        finding.message = format!("{doubt}data race between kernels on `{array}`");
        (finding.kind, finding.fix, finding.litmus) = (FindingKind::KernelRace, None, None);
    }
}
