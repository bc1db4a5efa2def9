//! Models as text, checked here and by SPIN.

mod input;
mod language;
mod random;

use std::fs;
use std::path::Path;
use std::process::Command;

use explore::{Deadlock, Device, Options, Solo};
use promela::{Program, ReadOptions, Report};
use report::Verdict;

fn read(text: &str, options: &ReadOptions) -> Result<Program, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.pml");
    fs::write(&path, text).unwrap();
    Program::read(&path, options).map_err(|error| error.to_string())
}

/// The CPU's report. The GPU must agree with it where there is one, and any trace must replay.
fn check_with(text: &str, reading: &ReadOptions) -> Report {
    let program = read(text, reading).unwrap_or_else(|error| panic!("{error}\n{text}"));
    let deadlock = if program.has_claim() { Deadlock::Unchecked } else { Deadlock::UnlessEnded };
    let on = |device| {
        let options = Options {
            device,
            deadlock,
            threads: Some(2),
            takes_shortcuts: true,
            ..Options::default()
        };
        program.check(&options, &Solo, &()).unwrap_or_else(|error| panic!("{error}\n{text}"))
    };
    let report = on(Device::Cpu);
    assert_ne!(report.outcome.verdict, Verdict::Unknown, "{:?}\n{text}", report.outcome.reason);
    if gpu::Device::check_driver().is_ok() {
        assert_eq!(on(Device::Gpu).outcome.verdict, report.outcome.verdict, "{text}");
    }
    if let Some(trace) = &report.outcome.trace {
        assert_eq!(
            program.replay(trace, deadlock).unwrap(),
            Ok(report.outcome.reason.clone()),
            "{text}"
        );
    }
    report
}

fn check(text: &str) -> Report {
    check_with(text, &ReadOptions::default())
}

fn output(folder: &Path, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output();
    let output =
        output.unwrap_or_else(|cause| panic!("{program}, which scripts/test installs: {cause}"));
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

/// SPIN's verdict without its reductions, unless it refuses the model.
fn spin(text: &str, is_fair: bool) -> Option<Verdict> {
    let folder = tempfile::tempdir().unwrap();
    let (folder, has) = (folder.path(), |word| text.contains(word));
    fs::write(folder.join("m.pml"), text).unwrap();
    if output(folder, "spin", &["-a", "-o3", "m.pml"]).contains("Error")
        || !folder.join("pan.c").exists()
    {
        return None;
    }
    let (define, search) = match () {
        () if has("progress") => ("-DNP", "-l"),
        () if has("ltl") || has("never") || has("accept") => ("-DLIVENESS", "-a"),
        () => ("-DSAFETY", "-n"),
    };
    output(folder, "cc", &["-w", "-DNOREDUCE", "-DNFAIR=4", define, "-o", "pan", "pan.c"]);
    let said = output(
        folder,
        folder.join("pan").to_str().unwrap(),
        &["-n", "-m200000", "-w20", search, if is_fair { "-f" } else { "-n" }],
    );
    let is_complete = said.contains("errors: ") && !said.contains("too small");
    is_complete.then(|| if said.contains("errors: 0") { Verdict::Holds } else { Verdict::Violated })
}
