//! Tests that could be taken to say something else: constants, barriers, names and state spaces.

use litmus::{files_under, parse};
use report::{Source, Verdict};

use crate::{checked, read, table};

const ONE: &str = "0,gpu 0";

fn fault(text: &str) -> String {
    parse(Source::new("test", text))
        .and_then(|tests| litmus::check::check(&tests[0], &Default::default()))
        .unwrap_err()
        .to_string()
}

fn alone(initial: &str, code: &str, condition: &str) -> Verdict {
    checked(&read(&table(initial, &[format!("{ONE}:{code}")], condition))).verdict
}

#[test]
fn a_constant_means_the_bits_of_what_it_is_compared_with() {
    for (ty, stored, named) in [
        ("u32", "-1", "-1"),
        ("u32", "-1", "4294967295"),
        ("s32", "0xffffffff", "4294967295"),
        ("s32", "4294967295", "-1"),
        ("b32", "-2", "0xfffffffe"),
        ("u64", "-1", "-1"),
    ] {
        let code = format!("st.weak.{ty} x, {stored}; ld.weak.{ty} r0, x");
        for item in ["0:r0", "x"] {
            let case = format!("{ty} {stored} {item} {named}");
            assert_eq!(
                alone("x=0;", &code, &format!("~exists ({item}={named})")),
                Verdict::Violated,
                "{case}"
            );
            assert_eq!(
                alone("x=0;", &code, &format!("forall ({item}={named})")),
                Verdict::Holds,
                "{case}"
            );
            let filtered = format!("filter ({item}={named})\nexists true");
            assert_eq!(alone("x=0;", &code, &filtered), Verdict::Holds, "{case}");
        }
    }
    let wide = "st.weak.u64 x, 4294967295; ld.weak.u64 r0, x";
    assert_eq!(alone("x=0;", wide, "~exists (0:r0=-1)"), Verdict::Holds);
    assert_eq!(
        alone("x=-1;", "ld.weak.u32 r0, x", "forall (0:r0=4294967295 /\\ x=-1)"),
        Verdict::Holds
    );
    let branch = "ld.weak.u32 r0, x; beq r0, -1, OUT; st.weak y, 1; OUT:";
    assert_eq!(alone("x=-1; y=0;", branch, "forall (y=0)"), Verdict::Holds);
    let declared = "GPU_PTX t { 0:.reg .u32 r0 = -1; } P0 ; membar.gl ; ~exists (0:r0=4294967295)";
    assert_eq!(checked(&read(declared)).verdict, Verdict::Violated);
}

#[test]
fn a_barrier_with_two_readings_is_refused_or_noted() {
    let with = |barrier: &str| {
        let threads =
            [format!("{ONE}:st.weak x, 1; {barrier}"), format!("{ONE}:{barrier}; ld.weak r0, x")];
        table("x=0;", &threads, "forall (P1:r0 == 1)")
    };
    for barrier in ["bar.sync 1, 3", "bar.sync 1, 64", "bar.arrive 1, 64"] {
        assert!(fault(&with(barrier)).contains("has two readings"), "{barrier}");
    }
    assert!(read(&with("bar.cta.sync 1, 3")).notes[0].contains("is read as Dat3M's"));
    let plain = read(&with("bar.sync 0"));
    assert!(plain.notes.is_empty() && checked(&plain).verdict == Verdict::Holds);
}

#[test]
fn a_misspelt_name_is_refused() {
    let passing = |written: &str, polled: &str| {
        let writer = format!("{ONE}:st.weak data, 1; st.release.gpu {written}, 1");
        let reader = format!("1,gpu 0:ld.acquire.gpu r0, {polled}; ld.weak r1, data");
        table("data=0; flag=0;", &[writer, reader], "~exists (P1:r0 == 1 /\\ P1:r1 == 0)")
    };
    assert_eq!(checked(&read(&passing("flag", "flag"))).verdict, Verdict::Holds);
    assert!(fault(&passing("flag", "flg")).contains("`flg` is read, but never written"));
    assert!(fault(&passing("flg", "flag")).contains("`flg` is written, but never read"));
    for (code, condition, message) in [
        ("ld.weak r0, x; st.weak x, r9", "exists (x=0)", "`r9` is read, but never set"),
        ("st.weak x, 1", "exists (z=0)", "`z`"),
        ("st.weak x, 1", "z: shared\nexists (x=0)", "no location `z`"),
    ] {
        let said = fault(&table("x=0;", &[format!("{ONE}:{code}")], condition));
        assert!(said.contains(message), "{said}");
    }
}

#[test]
fn shared_memory_is_its_blocks_own() {
    let with = |places: [&str; 2], spaces: [&str; 2]| {
        let writer = format!("{}:st.relaxed.gpu{} x, 1", places[0], spaces[0]);
        let reader = format!("{}:ld.relaxed.gpu{} r0, x", places[1], spaces[1]);
        table("x=0;", &[writer, reader], "exists (P1:r0 == 1)")
    };
    let (apart, cluster) = ([ONE, "1,gpu 0"], ["0,cluster 0,gpu 0", "1,cluster 0,gpu 0"]);
    for (places, spaces) in [
        (apart, [".shared", ".shared"]),
        (apart, [".shared", ""]),
        (apart, [".shared::cluster", ".shared::cluster"]),
        (cluster, [".shared", ".shared::cta"]),
    ] {
        assert!(fault(&with(places, spaces)).contains("from different blocks"), "{spaces:?}");
    }
    assert!(fault(&with([ONE; 2], [".shared", ".global"])).contains("but `x` is shared"));
    for (places, spaces) in [([ONE; 2], [".shared"; 2]), (cluster, [".shared", ".shared::cluster"])]
    {
        assert_eq!(checked(&read(&with(places, spaces))).verdict, Verdict::Holds);
    }
}

#[test]
fn a_folder_gives_its_tests_in_either_case() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["A.LITMUS", "b.litmus", "c.Test", "d.txt"].map(|name| folder.path().join(name));
    paths.iter().for_each(|path| std::fs::write(path, "").unwrap());
    assert_eq!(files_under(folder.path()).unwrap(), paths[..3]);
}
