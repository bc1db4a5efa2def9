//! Each PTX file in tests/files is lifted, and its SSA compared with the snapshot beside it.
//!
//! `INSTA_UPDATE=always` rewrites the snapshots.

use std::path::Path;

use report::Source;

use crate::support;

#[test]
fn lifting_gives_the_expected_ssa() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files");
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(&folder);
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    for path in paths.filter(|path| path.extension().is_some_and(|end| end == "ptx")) {
        let kernels = support::lift(&Source::read(&path).unwrap());
        let ssa: Vec<String> = kernels.iter().map(ToString::to_string).collect();
        let name = path.file_stem().unwrap().to_str().unwrap();
        settings.bind(|| insta::assert_snapshot!(name, ssa.join("\n")));
    }
}
