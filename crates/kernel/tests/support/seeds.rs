//! How many batches the tests with generated inputs run.

/// The seeds to try: one, unless `WARPCHECK_SEEDS=FROM..TO` asks for more.
pub fn seeds() -> std::ops::Range<u64> {
    let asked = std::env::var("WARPCHECK_SEEDS").unwrap_or("0..1".into());
    let (from, to) = asked.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}
