//! Runs `warpcheck verify` on each file of a GPUVerify corpus, with the flags in its header.
//!
//! Usage: gpuverify_corpus WARPCHECK FOLDER pass|xfail [MORE FLAGS]

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

fn sources(folder: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in folder.read_dir()? {
        match entry?.path() {
            path if path.is_dir() => sources(&path, found)?,
            path if path.extension().is_some_and(|end| end == "cu" || end == "cl") => {
                found.push(path)
            }
            _ => {}
        }
    }
    Ok(())
}

/// The processor time of all finished children, compilers and solvers included. Linux only.
fn children_seconds() -> f64 {
    let status = std::fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [warpcheck, folder, expected, flags @ ..] = &arguments[..] else {
        return Err("usage: gpuverify_corpus WARPCHECK FOLDER pass|xfail [MORE FLAGS]".into());
    };
    let wanted = if expected == "xfail" { "//xfail:not_all_verified" } else { "//pass" };
    let (mut files, mut times, mut counts) = (Vec::new(), Vec::new(), BTreeMap::new());
    sources(Path::new(folder), &mut files)?;
    files.sort();
    for file in files {
        let source = report::Source::read(&file)?;
        let mut lines = source.text().lines();
        if !lines.next().unwrap_or_default().to_lowercase().starts_with(wanted) {
            continue;
        }
        let header = lines.next().unwrap_or_default().trim_start_matches('/').replace(", ", ",");
        let before = children_seconds();
        let output = Command::new(warpcheck)
            .arg("verify")
            .arg(&file)
            .args(header.split_whitespace())
            .args(flags)
            .arg("--json")
            .output()?;
        let seconds = children_seconds() - before;
        let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let verdict = result["verdict"].as_str().unwrap_or("error").to_owned();
        let kernels = result["kernels"].as_array().into_iter().flatten();
        let cause = kernels
            .filter_map(|kernel| kernel["findings"][0]["message"].as_str())
            .next()
            .unwrap_or_default();
        println!("{verdict}\t{seconds:.2}\t{}\t{cause}", file.display());
        *counts.entry(verdict).or_insert(0) += 1;
        times.push(seconds);
    }
    times.sort_by(f64::total_cmp);
    let share =
        |percent: usize| times.get(times.len() * percent / 100).copied().unwrap_or_default();
    println!(
        "{} files: {counts:?}; median {:.2} s, 95% within {:.2} s",
        times.len(),
        share(50),
        share(95)
    );
    Ok(())
}
