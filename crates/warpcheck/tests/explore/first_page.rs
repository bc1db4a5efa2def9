//! The first page for protocols, followed as its reader would.

use std::fs;
use std::process::Command;

use crate::{PROGRAM, parts};

const PAGE: &str = include_str!("../../../../docs/start-protocols.md");

#[test]
fn its_commands_print_what_it_shows() {
    let folder = tempfile::tempdir().unwrap();
    let (mut model, mut verdicts) = (String::new(), Vec::new());
    for block in PAGE.split("```").skip(1).step_by(2) {
        let (language, body) = block.split_once('\n').unwrap();
        if language == "diff" {
            let side = |sign| {
                Vec::from_iter(body.lines().filter_map(|it| it.strip_prefix([sign, ' '])))
                    .join("\n")
            };
            let path = folder.path().join(&model);
            let text = fs::read_to_string(&path).unwrap();
            assert!(text.contains(&side('-')), "{body}");
            fs::write(path, text.replace(&side('-'), &side('+'))).unwrap();
        }
        for session in body.split("$ warpcheck ").skip(1).filter(|_| language == "console") {
            let (command, shown) = session.split_once('\n').unwrap();
            let words = shlex::split(command).unwrap();
            let output = Command::new(PROGRAM).args(&words).current_dir(&folder).output();
            let (status, out, err) = parts(output.unwrap());
            for line in shown.lines().filter(|line| line.trim() != "...") {
                assert!(out.lines().any(|it| it == line), "{command}: {line}\n{out}{err}");
            }
            if words[0] == "explore" {
                model = words[1].clone();
                verdicts.push(status);
            }
        }
    }
    assert_eq!(verdicts, [1, 0, 0, 1, 0]);
}
