//! Random pipelines and their mutants. A search of every interleaving, which shares no code with
//! the verifier, must find no fault in one that holds.

mod interleavings;
mod program;
#[path = "../../../kernel/tests/support/mod.rs"]
mod support;

use std::time::Duration;

use program::Program;
use report::{Source, Verdict};
use verify::{Checks, FindingKind, Options};

#[test]
fn pipelines_that_hold_have_no_faulty_interleaving() {
    for seed in support::seeds() {
        let mut counts = [0; 3];
        for number in 0..60 {
            let program = Program::random(seed * 1000 + number);
            let options = Options {
                block: Some([Some(32 * program.warps.len() as u32), Some(1), Some(1)]),
                assumptions: vec!["param0 <= 1000000".into()],
                checks: Checks { unwritten: false, ..Options::default().checks },
                timeout: Duration::from_secs(20),
                ..Options::default()
            };
            let ptx = Source::new("pipeline.ptx", program.ptx());
            let report = verify::verify_ptx(&ptx, &options).unwrap();
            let fault = (0..=7).find_map(|n| Some((n, interleavings::fault(&program, n)?)));
            let findings = &report.kernels[0].findings;
            let context =
                format!("{seed} {number}: {fault:?}\n{program:?}\n{findings:?}\n{}", ptx.text());
            assert!(
                report.verdict != Verdict::Holds || fault.is_none(),
                "a wrong `holds` in {context}"
            );
            assert!(program.mutated || report.verdict == Verdict::Holds, "no proof of {context}");
            let kinds = report.kernels[0].findings.iter().filter(|finding| finding.confirmed);
            // A barrier that is misused may still get by in every interleaving, and those have no proxies.
            let excused = [FindingKind::BarrierMisuse, FindingKind::MissingProxyFence];
            let misused = kinds.into_iter().any(|finding| excused.contains(&finding.kind));
            assert!(
                report.verdict != Verdict::Violated
                    || fault.is_some()
                    || misused
                    || program.commits_after_reading(),
                "a false alarm in {context}"
            );
            counts[report.verdict as usize] += 1;
        }
        let [holds, unknown, violated] = counts;
        eprintln!("seed {seed}: {holds} hold, {unknown} unknown, {violated} violated");
        assert!(holds >= 10 && violated >= 10 && unknown <= 3, "{counts:?}");
    }
}
