use std::collections::HashMap;

use kernel::Value;
use kernel::interpret::{Fill, Launch, Machine, Memory, Observer, Races, ThreadId};
use uniformity::Uniformity;

use crate::support::{self, random};

/// Checks that threads which differ only along invariant axes compute equal values.
struct Oracle<'u> {
    uniformity: &'u Uniformity<'u>,
    race_free: bool,
    seen: HashMap<(Value, Vec<u64>, [u32; 6]), u64>,
    text: &'u str,
}

impl Observer for Oracle<'_> {
    fn value(&mut self, id: ThreadId, inst: Value, iterations: &[u64], bits: u64) {
        let variance = self.uniformity.of(inst);
        let axes = if self.race_free { variance.possible } else { variance.despite_races };
        let class = std::array::from_fn(|axis| {
            [id.thread, id.block][axis / 3][axis % 3] * u32::from(axes >> axis & 1)
        });
        let first = *self.seen.entry((inst, iterations.to_vec(), class)).or_insert(bits);
        assert_eq!(first, bits, "{inst} varies\n{}\n{}", self.text, self.uniformity.kernel);
    }
}

#[test]
fn invariant_values_never_differ() {
    let launch = Launch::new([2, 1, 1], [4, 2, 1]);
    for (seed, extension) in support::seeds().flat_map(|seed| [(seed, "cl"), (seed, "cu")]) {
        let (text, texts) = random::file(extension, seed, 60);
        for (kernel, n) in support::lift(&support::compile(extension, &text))
            .iter()
            .flat_map(|kernel| [(kernel, 2), (kernel, 11)])
        {
            let machine = || {
                let mut machine = Machine::new(
                    kernel,
                    launch,
                    support::arguments(kernel, n),
                    Memory::new(Fill::Random(seed)),
                );
                machine.steps = 50_000;
                machine
            };
            let mut races = Races::new(kernel, launch);
            machine().run(&mut races);
            let (race_free, text) = (
                races.collisions.is_empty() && races.faults.is_empty(),
                &texts[kernel.name[1..].parse::<usize>().unwrap()],
            );
            machine().run(&mut Oracle {
                uniformity: &Uniformity::new(kernel),
                race_free,
                seen: HashMap::new(),
                text,
            });
        }
    }
}

#[test]
fn findings_name_the_lines_that_cause_them() {
    let text = "kernel void k(global float *a, int n) {
        local float tile[32][32], padded[32][33];
        int x = get_local_id(0);
        int row = x * n;
        tile[x][0] = a[row];
        padded[x][0] = a[x];
        for (int i = 0; i < n; i++) a[x] += tile[0][i];
        if (row > 3) a[x] = 0;
    }";
    let kernel = &support::lift(&support::compile("cl", text))[0];
    let findings = Uniformity::new(kernel).report(None).findings;
    let brief = |finding: &uniformity::Finding| {
        (finding.location.line, finding.message.split(':').next().unwrap().to_owned())
    };
    let expected = [
        (5, "uncoalesced access to `a`"),
        (5, "32-way bank conflict on `tile`"),
        (8, "divergent branch"),
    ];
    assert_eq!(
        findings.iter().map(brief).collect::<Vec<_>>(),
        expected.map(|(line, text)| (line, text.to_owned()))
    );
    assert_eq!(findings[2].chain.iter().map(|step| step.line).collect::<Vec<_>>(), [4, 8]);
    assert_eq!(findings[2].cause, "`threadIdx.x`");
}

#[test]
fn an_irreducible_loop_is_conservative_and_says_so() {
    let text =
        "kernel void k(global int *a, int n) { if (n) goto b; a: a[0]++; b: if (a[1]--) goto a; }";
    let kernel = &support::lift(&support::compile("cl", text))[0];
    assert!(Uniformity::new(kernel).report(None).limits[0].contains("more than one entry"));
}
