//! What every command does in the same way.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::{run, text, warpcheck, with_examples};

/// Each command that reads a file, with an example and its exit status.
const READERS: [(&str, &str, i32); 10] = [
    ("explore --device cpu --deadlock", "explore/peterson.dve", 0),
    ("explore --device cpu --no-deadlock", "explore/relay.slco", 0),
    ("explore --device cpu", "explore/dining/dining.exp", 1),
    ("explore --device cpu", "explore/dining/fork.aut", 0),
    ("litmus check", "litmus/spin-lock.litmus", 0),
    ("litmus check", "litmus/proxies.test", 0),
    ("litmus fix", "litmus/MP.litmus", 0),
    ("verify --block 64", "kernels/reverse.cu", 1),
    ("uniformity", "kernels/coarsen/scan.cl", 0),
    ("coarsen --factor 2 -o out.ptx", "kernels/coarsen/collatz.cl", 0),
];

#[test]
fn every_help_has_an_example_a_man_page_and_a_completion() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(run(folder.path(), "man pages").0, 0);
    let completions = run(folder.path(), "completions bash").1;
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = run(folder.path(), &format!("{command} --help")).1;
        let example = help.split_once("Example").unwrap_or_default().1;
        assert!(example.contains(&format!("warpcheck{command}")), "{help}");
        let page = format!("pages/warpcheck{}.1", command.replace(' ', "-"));
        assert!(fs::read_to_string(folder.path().join(page)).unwrap().contains("Example"));
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        for name in
            listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help")
        {
            assert!(completions.contains(name));
            commands.push(format!("{command} {name}"));
        }
    }
    let version = format!("warpcheck {}\n", env!("CARGO_PKG_VERSION"));
    assert_eq!(run(folder.path(), "--version"), (0, version));
}

#[test]
fn a_missing_file_is_an_error_object_and_a_diagnostic() {
    let folder = tempfile::tempdir().unwrap();
    let commands = READERS.map(|(command, file, _)| (command, file)).into_iter();
    for (command, file) in commands.chain([("java", "App.jar")]) {
        let mut program = warpcheck(folder.path());
        let output = program.args(command.split(' ')).args([file, "--json"]).output().unwrap();
        let object: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (&object["file"], &object["verdict"]),
            (&file.into(), &"error".into()),
            "{command}"
        );
        assert!(object["error"].is_string() && text(&output.stderr).starts_with("error: "));
        assert_eq!(output.status.code(), Some(2));
    }
}

#[test]
fn a_file_gives_the_same_result_however_it_was_saved() {
    fn without_times(value: &mut Value) {
        if let Some(object) = value.as_object_mut() {
            object.retain(|key, _| {
                !["seconds", "column", "diff", "fixed", "cached"].contains(&&**key)
            });
            object.values_mut().for_each(without_times);
        }
        value.as_array_mut().into_iter().flatten().for_each(without_times);
    }
    let folder = with_examples();
    fs::rename(folder.path().join("examples"), folder.path().join("my café")).unwrap();
    for (command, file, status) in READERS {
        let path = folder.path().join("my café").join(file);
        let clean = fs::read_to_string(&path).unwrap();
        let windows =
            format!("\u{feff}{}", clean.trim_end().replace("    ", "\t").replace('\n', "\r\n"));
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let accented = clean.replacen("// ", "// déjà vu: ", 1).replace('\n', "\r");
        let results =
            [clean.clone().into_bytes(), windows.into(), utf16, accented.into()].map(|bytes| {
                fs::write(&path, bytes).unwrap();
                let mut program = warpcheck(folder.path());
                let output =
                    program.args(command.split(' ')).arg(&path).arg("--json").output().unwrap();
                assert_eq!(output.status.code(), Some(status), "{file}: {}", text(&output.stderr));
                let mut result = serde_json::from_slice(&output.stdout).unwrap();
                without_times(&mut result);
                result
            });
        results.iter().for_each(|result| assert_eq!(*result, results[0], "{file}"));
        fs::write(&path, clean).unwrap();
    }
}

#[test]
fn a_closed_pipe_and_a_home_that_cannot_be_written_change_no_verdict() {
    let folder = with_examples();
    // Nobody, root included, can make a folder inside a file.
    let home = folder.path().join("examples/litmus/MP.litmus/home");
    let tools =
        [toolchain::NVCC, toolchain::Z3].map(|tool| tool.find().unwrap().with_file_name(""));
    let path =
        format!("{}:{}:{}", tools[0].display(), tools[1].display(), std::env::var("PATH").unwrap());
    let children = READERS.map(|(command, file, status)| {
        let (_, closed) = std::io::pipe().unwrap();
        let mut program = warpcheck(folder.path());
        program.env("HOME", &home).env_remove("XDG_CACHE_HOME").env_remove("WARPCHECK_CACHE");
        program.env("PATH", &path).args(command.split(' ')).arg(format!("examples/{file}"));
        (program.stdout(closed).stderr(Stdio::piped()).spawn().unwrap(), status)
    });
    for (child, status) in children {
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*text(&output.stderr)), (Some(status), ""));
    }
}

#[test]
fn no_color_wins() {
    let folder = tempfile::tempdir().unwrap();
    let is_coloured = |no_color: &str| {
        let mut program = warpcheck(folder.path());
        program
            .args(["explore", "missing.dve"])
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_color);
        program.output().unwrap().stderr.contains(&0x1b)
    };
    assert_eq!((is_coloured(""), is_coloured("1")), (true, false));
}

#[test]
fn examples_never_replace_edited_ones() {
    let folder = with_examples();
    assert_eq!(run(folder.path(), "example").0, 0);
    let edited = folder.path().join("examples/litmus/MP.litmus");
    fs::write(&edited, "mine").unwrap();
    let (status, said) = run(folder.path(), "example");
    assert!(status == 2 && said.contains("MP.litmus would be overwritten"), "{said}");
    assert_eq!(fs::read_to_string(edited).unwrap(), "mine");
}

#[test]
fn a_search_stops_at_its_timeout_and_says_what_it_left_out() {
    let folder = with_examples();
    let endless = "int a, b, c; process P { state s; init s; trans s -> s { effect a = a + 1; }, \
        s -> s { effect b = b + 1; }, s -> s { effect c = c + 1; }; } system async;";
    fs::write(folder.path().join("endless.dve"), endless).unwrap();
    let (status, said) = run(folder.path(), "explore endless.dve --timeout 0.05 --device cpu");
    assert!(status == 3 && said.starts_with("unknown: out of time"), "{said}");
    let (status, said) =
        run(folder.path(), "explore examples/explore/peterson.dve --timeout 0 --no-deadlock");
    assert!(status == 0 && said.contains("not checked: deadlock"), "{said}");
}
