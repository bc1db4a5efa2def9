//! The manual's examples do what it says, and its links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{text, with_examples};

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain([root.join("README.md"), root.join("CHANGELOG.md")]);
    pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Each `$ warpcheck` line of a page, with the lines shown under it.
fn sessions(page: &str) -> Vec<(&str, Vec<&str>)> {
    let lines: Vec<_> = page.lines().collect();
    let starts = (0..lines.len()).filter(|&at| lines[at].trim_start().starts_with("$ warpcheck "));
    let session = |at: usize| {
        let indent = lines[at].split('$').next().unwrap();
        let shown = lines[at + 1..].iter().take_while(|line| {
            (line.is_empty() || line.starts_with(indent))
                && !line.trim_start().starts_with(['`', '$'])
        });
        (&lines[at].trim_start()[2..], shown.map(|line| line.trim()).collect())
    };
    starts.map(session).collect()
}

#[test]
fn the_examples_print_what_is_shown() {
    let mut ran = 0;
    // The first pages edit their examples as they go, and have tests of their own.
    let is_first =
        |page: &PathBuf| page.file_name().unwrap().to_string_lossy().starts_with("start-");
    for page in pages().into_iter().filter(|page| !is_first(page)) {
        let (folder, page) = (with_examples(), fs::read_to_string(page).unwrap());
        for (line, shown) in sessions(&page) {
            let needs_a_card =
                ["litmus run", "--tune", "warpcheck record"].iter().any(|it| line.contains(it));
            if needs_a_card
                || !["examples/", "found/", "generate"].iter().any(|it| line.contains(it))
            {
                continue;
            }
            let script = format!("warpcheck() {{ \"$0\" \"$@\"; }}; {line} 2>&1");
            let mut shell = Command::new("sh");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_warpcheck")]).current_dir(&folder);
            let output = shell.output().unwrap();
            let printed = text(&output.stdout);
            assert_ne!(output.status.code(), Some(2), "{line}\n{printed}");
            let squeezed = |line: &str| line.split_whitespace().collect::<String>();
            let mut rest = printed.lines().map(squeezed);
            for wanted in shown.into_iter().filter(|line| !["", "..."].contains(line)) {
                assert!(
                    rest.any(|it| it == squeezed(wanted)),
                    "{line}\nlacks: {wanted}\n{printed}"
                );
            }
            ran += 1;
        }
    }
    assert!(ran >= 6, "{ran}");
}

#[test]
fn every_link_has_its_file_and_heading() {
    let anchor = |heading: &str| -> String {
        let kept = heading.trim_start_matches('#').trim().replace(' ', "-").to_lowercase();
        kept.chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect()
    };
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = text.split('`').step_by(2).collect::<String>();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https:")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let text = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = text.lines().filter(|line| line.starts_with('#')).map(anchor);
            if !target.exists() || !(heading.is_empty() || headings.any(|it| it == heading)) {
                broken.push(format!("{}: {link}", page.file_name().unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
