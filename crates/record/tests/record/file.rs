use record::{Pointer, Recording};
use report::Source;

const VERSION_1: &str = include_str!("version-1.toml");

#[test]
fn version_1_opens_whole() {
    let source = Source::new("r.toml", VERSION_1);
    let recording = Recording::parse(&source).unwrap();
    let [shift, add] = &recording.kernels[..] else { panic!("{recording:?}") };
    assert_eq!((shift.name(), &shift.parameters[..]), ("shift<4>".to_owned(), &[8, 8, 4, 34][..]));
    assert_eq!(source.position(shift.parameters_span.start).0, 8);
    let [plain, wide] = &shift.launches[..] else { panic!("{shift:?}") };
    assert_eq!((plain.grid, plain.cluster, plain.shared), ([4, 1, 1], None, 0));
    assert_eq!(plain.arguments[2].value(0..4), Some(1024));
    let shape = &plain.arguments[3];
    assert_eq!(shape.pointers, [Pointer { at: 0, allocation: 2, offset: 16 }]);
    let fields = [0..8, 8..12, 12..20, 28..32, 32..34].map(|bytes| shape.value(bytes));
    assert_eq!(fields, [None, Some(0xffff_ffff), Some(0), None, Some(7)]);
    assert_eq!((wide.block, wide.cluster, wide.cooperative), ([32, 1, 2], Some([2, 1, 1]), true));
    assert_eq!(wide.arguments[1].pointer(0), Some(Pointer { at: 0, allocation: 0, offset: 4 }));
    assert_eq!(source.position(wide.span.start).0, 11);
    assert_eq!(add.launches[0].arguments[1].value(0..4), Some(1f32.to_bits().into()));
    assert_eq!(recording.to_string(), VERSION_1);
}

#[test]
fn a_mistake_names_its_line() {
    for (right, wrong, line, message) in [
        ("version = 1", "version = 3\nnovel = 1", 2, "only versions 1 to 2"),
        ("shared = 512", "shard = 512", 11, "unknown field `shard`"),
        ("grid = [1]", "grid = [0]", 20, "nonzero"),
        ("grid = [1]", "grid = [1, 1, 1, 1]", 20, "one to three"),
        ("a, b, 1024, ", "a, b, ", 10, "3 arguments for 4 parameters"),
        ("1024", "4294967296", 10, "does not fit in 4 bytes"),
        ("1024", "d", 10, "does not fill"),
        ("0*4", "0*4000000000", 10, "does not fill"),
        ("a+4", "a-4", 11, "not a pointer"),
        ("{0*8 -2}", "5", 11, "in braces"),
        ("[8, 4, 8, 1]", "[30000, 30000]", 17, "at most 32764"),
    ] {
        let source = Source::new("r.toml", VERSION_1.replace(right, wrong));
        let error = Recording::parse(&source).unwrap_err().to_string();
        assert!(error.contains(message) && error.contains(&format!("r.toml:{line}:")), "{error}");
    }
}

#[test]
fn version_2_opens_whole_and_repeats_keep_their_least_room() {
    let text = include_str!("version-2.toml");
    let mut recording = Recording::parse(&Source::new("r.toml", text)).unwrap();
    assert_eq!(recording.to_string(), text);
    let overlap = &recording.kernels[0].overlaps[0];
    let allocations =
        [&overlap.later, &overlap.earlier].map(|it| it.arguments[0].pointers[0].allocation);
    assert_eq!((allocations, overlap.is_dependent), ([0, 1], true));
    let tighter =
        text.replace("a=-256..4000", "a=-512..3000").replace(", unlisted = \"variables\"", "");
    recording.kernels.extend(Recording::parse(&Source::new("r.toml", tighter)).unwrap().kernels);
    recording.merge(64);
    assert_eq!(recording.to_string(), text.replace("a=-256..4000", "a=-256..3000"));
}
