//! Compiles a test's harness until its machine code is faithful.

use gpu::Arch;
use report::Diagnostic;

use super::plan::Plan;
use super::{Refusal, kernel, optcheck, sass};
use crate::Test;

/// The ways to build, from the fastest code to the most literal: whether the accesses are guarded
/// against the optimiser, and ptxas's options.
const BUILDS: [(bool, &[&str]); 3] = [(false, &[]), (true, &[]), (true, &["--ptxas-options=-O0"])];

/// A test compiled for one architecture, whose machine code has passed the check.
#[derive(Debug)]
pub struct Harness {
    /// The CUDA source.
    pub source: String,
    /// nvdisasm's listing.
    pub listing: String,
    /// For each thread, the machine instructions of its accesses and fences.
    pub machine_code: Vec<Vec<String>>,
    /// What ptxas changed in each build that was thrown away.
    pub rebuilt: Vec<String>,
    pub(super) plan: Plan,
    pub(super) cubin: Vec<u8>,
}

impl Harness {
    /// Whether the test can run on this architecture, without compiling anything.
    pub fn admits(test: &Test, arch: Arch) -> Result<(), Refusal> {
        Plan::new(test, arch).map(drop)
    }

    /// Generates, assembles and checks. This needs no card.
    pub fn build(test: &Test, arch: Arch) -> Result<Harness, Refusal> {
        let (plan, mut rebuilt) = (Plan::new(test, arch)?, Vec::new());
        // An image instruction is known by the one before it, so they must stay together.
        let has_images = plan.needs.textures || plan.homes.iter().any(|home| home.in_surface);
        for &(guarded, options) in &BUILDS[if has_images { BUILDS.len() - 1 } else { 0 }..] {
            let source = kernel::source(test, &plan, guarded);
            let mut options = [options, &["--generate-line-info", "--disable-warnings"]].concat();
            options.extend((!plan.needs.products.is_empty()).then_some(gpu::SPECIFIC_FEATURES));
            let cubin = gpu::compile(&source, arch, &options)?;
            let listing = sass::disassemble(&cubin)?;
            match optcheck::verify(test, &plan, &sass::parse(&listing)) {
                Ok(machine_code) => {
                    return Ok(Harness { source, listing, machine_code, rebuilt, plan, cubin });
                }
                Err(change) => rebuilt.push(change),
            }
        }
        rebuilt.dedup();
        let message =
            format!("{}: however the test was built, {}", test.file(), rebuilt.join(", or "));
        Err(Refusal::Unsupported(
            Diagnostic::error(message).note("it was not run, since that would be another test"),
        ))
    }

    /// The result of the check, as the lines of a log.
    pub fn report(&self, test: &Test) -> Vec<String> {
        let mut lines = Vec::new();
        for (thread, machine_code) in test.threads.iter().zip(&self.machine_code) {
            lines.push(format!("//START _litmus_P{}", thread.number));
            lines.extend(machine_code.iter().map(|instruction| format!("\t{instruction} ;")));
        }
        lines.push(String::new());
        lines.extend(self.rebuilt.iter().map(|change| format!("Rebuilt: {change}")));
        lines.push("Machine code check: OK".to_owned());
        lines
    }
}

#[cfg(test)]
mod tests {
    use report::Source;

    use super::*;
    use crate::run::sass::Machine;

    /// Tampers with real machine code in each way that ptxas might, and expects each to be caught.
    #[test]
    fn every_change_to_the_machine_code_is_caught() {
        let text = "PTX t {} P0@cta 0 | P1@cta 1; st.relaxed.gpu x, 1 | L: ld.relaxed.gpu r0, y; \
                    fence.sc.gpu | ld.relaxed.gpu r1, x; st.relaxed.gpu y, 1 | beq r0, 0, L; exists 1:r1=0";
        let test = crate::parse(Source::new("t", text)).unwrap().remove(0);
        let harness = Harness::build(&test, Arch(90)).unwrap();
        let code = sass::parse(&harness.listing);
        let find = |thread, at, opcode: &str| {
            code.iter()
                .position(|m| m.tag == Some(kernel::tag(thread, at)) && m.words[0] == opcode)
                .unwrap()
        };
        let tampered = |change: &dyn Fn(&mut Vec<Machine>)| {
            let mut code = code.clone();
            change(&mut code);
            optcheck::verify(&test, &harness.plan, &code).unwrap_err()
        };
        let swapped = |a: usize, b: usize| {
            tampered(&|code| {
                let (first, second) = (code[a].clone(), code[b].clone());
                (code[a], code[b]) = (
                    Machine { next: first.next.clone(), ..second.clone() },
                    Machine { next: second.next, ..first },
                );
            })
        };
        let (store, fence) = (find(0, 0, "STG"), find(0, 1, "MEMBAR"));
        assert!(swapped(store, fence).contains("reordered"));
        assert!(swapped(find(1, 0, "LDG"), find(1, 1, "LDG")).contains("reordered"));
        assert!(
            tampered(&|code| code[store].tag = None)
                .contains("removed `st.relaxed.gpu x, 1` in P0")
        );
        assert!(tampered(&|code| code[store].words.truncate(2)).contains("weakened"));
        assert!(tampered(&|code| code[fence].words[1] = "ALL".into()).contains("weakened"));
    }
}
