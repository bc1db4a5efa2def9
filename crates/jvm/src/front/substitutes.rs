//! The one table of methods that do not run their own bytecode, and of what cannot run at all.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::classfile::Member;
use crate::ir::{Effect, Fault, Op, Rmw};
use crate::types::dotted;
use crate::world::{MADE, Obstacle};

/// What runs in a method's place.
#[derive(Clone)]
pub enum Substitute {
    /// The method of the same name in this class of `warpcheck.device`.
    Java(&'static str),
    /// The same, except that calls from that class run the original.
    Wraps(&'static str),
    /// The function of this name in the device's runtime.
    Native(&'static str, Effect),
    Op(Op),
    /// Nothing; the result, if there is one, has these bits.
    Returns(i64),
    /// Nothing; the result is the receiver.
    Receiver,
    /// The answer of the method of the same name in `ClassFacts`, computed on the host.
    Fact,
    /// This static field of the same class.
    Static(&'static str),
    /// This other method of the same class, with so many of the parameters.
    Calls(&'static str, usize),
    /// The constructor of the result's class that has the same parameters, the receiver first.
    Constructs,
    /// A relaxed atomic update of an array's element.
    Atomic(Rmw),
    /// A relaxed atomic update of the base of one of the JDK's adders or accumulators.
    Accumulates(Rmw),
    /// Whether its argument is null, or one of the lambdas that `Operator.java` describes.
    IsOperator,
    /// An empty instance of the result's class, which is shared from the start.
    NewShared,
    SharedArray,
    /// Ends the launch, for the reason that its argument, a literal, gives.
    Unsupported,
    /// Where the first parameter is a regular expression and a literal, the method of `Patterns`
    /// on what the host compiles from it; or `Separator.split`, to split at a class of characters.
    Regex,
}

/// Whatever class a stream has, the host prints to it.
pub const PRINT_STREAM: &str = "java/io/PrintStream";

/// Classes, methods and their substitute, the first two separated by spaces. A method's name may
/// be followed by its parameters, to pick one overload.
#[rustfmt::skip]
fn table() -> Vec<(&'static str, &'static str, Substitute)> {
    use Effect::{Block, Ordered, Position, Pure};
    use Substitute::{Accumulates, Atomic, Calls, Constructs, Fact, IsOperator, Java, Native, NewShared, Receiver, Regex, Returns, SharedArray, Static, Unsupported, Wraps};
    const MATH: &str = "java/lang/Math java/lang/StrictMath";
    const INTEGERS: &str = "java/lang/Integer java/lang/Long";
    const BIG: &str = "java/math/BigInteger";
    const UNSAFE: &str = "jdk/internal/misc/Unsafe";
    const DEVICE: &str = "warpcheck/device/Device";
    const MAP: &str = "java/util/concurrent/ConcurrentHashMap";
    const GPU: &str = "warpcheck/Gpu";
    vec![
        ("java/lang/Object", "getClass", Substitute::Op(Op::GetClass)),
        ("java/lang/Object", "hashCode", Native("identity_hash", Ordered)),
        ("java/lang/Object", "clone", Java("Lang")),
        ("java/lang/System", "identityHashCode", Native("identity_hash", Ordered)),
        ("java/lang/System", "arraycopy", Substitute::Op(Op::ArrayCopy)),
        ("java/lang/System", "nanoTime", Native("nano_time", Ordered)),
        ("java/lang/System", "currentTimeMillis", Native("current_milliseconds", Ordered)),
        (PRINT_STREAM, "print println printf format flush", Java("Console")),
        ("java/util/zip/CRC32", "update(II) updateBytes0", Java("Checksums$Crc")),
        ("java/util/zip/Adler32", "update(II) updateBytes", Java("Checksums$Adler")),
        ("java/lang/System", "getSecurityManager gc", Returns(0)),
        ("java/lang/Throwable java/lang/NullPointerException", "fillInStackTrace()", Receiver),
        ("java/lang/NullPointerException", "getExtendedNPEMessage", Returns(0)),
        ("java/lang/Class", "getName getSimpleName getTypeName getCanonicalName toString isArray isInterface \
            isPrimitive isEnum isRecord getComponentType componentType getSuperclass desiredAssertionStatus \
            getEnumConstantsShared enumConstantDirectory", Fact),
        ("java/lang/Class", "isInstance isAssignableFrom cast getEnumConstants", Java("Lang")),
        ("java/lang/reflect/Array", "newInstance(Ljava/lang/Class;I)", Java("Lang")),
        ("java/lang/ref/Reference", "reachabilityFence", Returns(0)),
        ("java/lang/String", "split(Ljava/lang/String;) split(Ljava/lang/String;I) matches replaceAll replaceFirst", Regex),
        ("java/util/regex/Pattern", "compile(Ljava/lang/String;)", Regex),
        ("java/lang/String", "format(Ljava/lang/String;[Ljava/lang/Object;) formatted \
            format(Ljava/util/Locale;Ljava/lang/String;[Ljava/lang/Object;)", Java("Formats")),
        ("java/lang/Thread", "yield onSpinWait", Native("pause", Ordered)),
        // The JDK keeps scratch buffers in these; programs themselves may not use them.
        ("java/lang/ThreadLocal", "get()", Calls("initialValue", 0)),

        ("java/lang/Float", "floatToRawIntBits", Native("float_bits", Pure)),
        ("java/lang/Float", "intBitsToFloat", Native("bits_float", Pure)),
        ("java/lang/Double", "doubleToRawLongBits", Native("double_bits", Pure)),
        ("java/lang/Double", "longBitsToDouble", Native("bits_double", Pure)),
        (INTEGERS, "bitCount", Native("bit_count", Pure)),
        (INTEGERS, "numberOfLeadingZeros", Native("leading_zeros", Pure)),
        (MATH, "sqrt", Native("square_root", Pure)),
        (MATH, "fma", Native("fused", Pure)),
        (MATH, "abs", Native("absolute", Pure)),
        (MATH, "min", Native("least", Pure)),
        (MATH, "max", Native("greatest", Pure)),
        (MATH, "floor", Native("round_down", Pure)),
        (MATH, "ceil", Native("round_up", Pure)),
        (MATH, "rint", Native("round_even", Pure)),
        // It would bring the regex engine into every kernel that parses a number.
        ("jdk/internal/math/FloatingDecimal", "parseHexString",
            Substitute::Op(Op::Unsupported("it parses a hexadecimal floating-point number".into()))),
        (MATH, "random", Java("Randoms")),
        ("java/lang/StrictMath", "sin cos tan", Java("Circular")),
        ("java/lang/StrictMath", "asin acos atan atan2", Java("InverseCircular")),
        ("java/lang/StrictMath", "log log10 log1p expm1 sinh cosh tanh IEEEremainder", Java("Exponential")),

        // It would bring the compiler of patterns along. The host compiles those that it sends.
        ("java/util/regex/Pattern", "matcher", Constructs),
        // These gain only on thousands of bits, and would be most of a kernel that uses `BigDecimal`.
        (BIG, "multiplyToomCook3", Calls("multiplyKaratsuba", 2)),
        (BIG, "squareToomCook3", Calls("squareKaratsuba", 0)),
        ("java/math/MutableBigInteger", "divideAndRemainderBurnikelZiegler", Calls("divideKnuth", 2)),

        ("java/util/Objects", "checkIndex(II)", Java("Containers")),
        ("jdk/internal/util/Preconditions", "outOfBoundsMessage", Java("Containers")),
        ("jdk/internal/util/ArraysSupport", "vectorizedMismatch", Java("Containers")),
        ("java/util/HashMap java/util/concurrent/ConcurrentHashMap", "comparableClassFor", Java("Containers")),
        (MAP, "tabAt casTabAt setTabAt", Java("Containers")),
        (MAP, "putVal computeIfAbsent merge", Wraps("Maps")),
        ("java/util/concurrent/ConcurrentHashMap$TreeBin", "contendedLock", Java("Maps")),
        (MAP, "addCount transfer helpTransfer", Java("MapGrowth")),
        ("java/util/concurrent/ConcurrentLinkedQueue", "offer", Wraps("Queues")),
        ("java/util/concurrent/atomic/LongAdder java/util/concurrent/atomic/DoubleAdder", "add", Java("Adders")),
        ("java/util/concurrent/atomic/LongAccumulator java/util/concurrent/atomic/DoubleAccumulator", "accumulate", Java("Adders")),
        ("java/util/concurrent/locks/ReentrantLock", "lock lockInterruptibly tryLock unlock getHoldCount \
            isHeldByCurrentThread isLocked", Java("Locks")),
        ("java/util/concurrent/ThreadLocalRandom", "current", Static("instance")),
        ("java/util/concurrent/ThreadLocalRandom", "localInit", Returns(0)),
        ("java/util/concurrent/ThreadLocalRandom", "nextSeed nextSecondarySeed", Java("Randoms")),
        ("java/util/stream/AbstractPipeline", "isParallel", Returns(0)),
        (UNSAFE, "allocateUninitializedArray", Java("Containers")),
        (UNSAFE, "getByte(Ljava/lang/Object;J) putByte(Ljava/lang/Object;JB) getShortUnaligned putShortUnaligned \
            getCharUnaligned putCharUnaligned getIntUnaligned putIntUnaligned getLongUnaligned putLongUnaligned", Java("Bytes")),
        ("jdk/internal/misc/Unsafe java/lang/invoke/VarHandle",
            "fullFence loadFence storeFence acquireFence releaseFence loadLoadFence storeStoreFence",
            Native("fence", Ordered)),

        (DEVICE, "isCompiled", Returns(1)),
        (DEVICE, "comparableClass enumConstants", Fact),
        (DEVICE, "latin1", Constructs),
        (DEVICE, "checkIndex", Substitute::Op(Op::Check(Fault::Bounds))),
        (DEVICE, "copyOf", Substitute::Op(Op::Clone)),
        (DEVICE, "newArray", Substitute::Op(Op::NewArrayOf)),
        (DEVICE, "isSubtype", Substitute::Op(Op::IsSubtype)),
        (DEVICE, "takeThrown", Substitute::Op(Op::Caught)),
        (DEVICE, "pendingFault", Native("pending_fault", Ordered)),
        (DEVICE, "faultOperand", Native("fault_operand", Ordered)),
        (DEVICE, "adoptFault", Native("adopt_fault", Ordered)),
        (DEVICE, "threadNumber", Native("thread_number", Pure)),
        (DEVICE, "readScratch", Native("read_scratch", Block)),
        (DEVICE, "writeScratch", Native("write_scratch", Block)),
        (DEVICE, "addLong", Accumulates(Rmw::Add)),
        (DEVICE, "minLong", Accumulates(Rmw::Min)),
        (DEVICE, "maxLong", Accumulates(Rmw::Max)),
        (DEVICE, "addDouble", Accumulates(Rmw::AddDouble)),
        (DEVICE, "minDouble", Accumulates(Rmw::MinDouble)),
        (DEVICE, "maxDouble", Accumulates(Rmw::MaxDouble)),
        (DEVICE, "lanesWith", Native("lanes_with", Ordered)),
        (DEVICE, "ownLane", Native("own_lane", Ordered)),
        (DEVICE, "valueOfLane", Native("value_of_lane", Ordered)),
        (DEVICE, "awaitLanes", Native("await_lanes", Ordered)),
        (DEVICE, "openBox", Native("open_box", Ordered)),
        (DEVICE, "isOpenBox", Native("is_open_box", Ordered)),
        (DEVICE, "combineBox", Native("combine_box", Ordered)),
        (DEVICE, "lock", Native("monitor_enter", Ordered)),
        (DEVICE, "tryLock", Native("monitor_try", Ordered)),
        (DEVICE, "unlock", Native("monitor_exit", Ordered)),
        (DEVICE, "entries", Native("monitor_entries", Ordered)),
        (DEVICE, "isLocked", Native("monitor_is_taken", Ordered)),
        (DEVICE, "backOff", Native("back_off", Ordered)),
        (DEVICE, "checkNotNull", Substitute::Op(Op::Check(Fault::Null))),
        (DEVICE, "isOperator", IsOperator),
        (DEVICE, "newLink", NewShared),
        (DEVICE, "onlyMerges", Native("only_merges", Pure)),
        (DEVICE, "onlyOffers", Native("only_offers", Pure)),
        (DEVICE, "unsupported", Unsupported),
        (DEVICE, "position", Native("position", Position)),
        (GPU, "barrier", Native("barrier", Block)),
        (GPU, "fence", Native("fence", Ordered)),
        (GPU, "sharedBytes sharedChars sharedShorts sharedInts sharedLongs sharedFloats sharedDoubles", SharedArray),
        (GPU, "atomicAdd", Atomic(Rmw::Add)),
        (GPU, "atomicMin", Atomic(Rmw::Min)),
        (GPU, "atomicMax", Atomic(Rmw::Max)),
        (GPU, "atomicAnd", Atomic(Rmw::And)),
        (GPU, "atomicOr", Atomic(Rmw::Or)),
        (GPU, "atomicXor", Atomic(Rmw::Xor)),
        (GPU, "atomicExchange", Atomic(Rmw::Swap)),
        (GPU, "atomicCompareAndExchange", Atomic(Rmw::CompareAndSwap)),
    ]
}

/// What a kernel cannot do, and the prefixes of the classes and methods that do it.
#[rustfmt::skip]
const IMPOSSIBLE: [(&str, &str); 10] = [
    ("does I/O", "java/io/Print java/io/File java/io/Console java/io/RandomAccessFile java/io/ObjectInputStream \
        java/io/ObjectOutputStream java/nio/file/ java/nio/channels/ java/net/ java/util/Scanner \
        java/util/logging/ java/lang/Throwable.printStackTrace java/awt/Toolkit sun/util/logging/"),
    ("needs the host's process or its settings", "java/lang/Process java/lang/Runtime. java/lang/System.get \
        java/lang/System.set java/lang/System.load"),
    ("uses raw memory", "jdk/internal/misc/Unsafe sun/misc/"),
    ("launches a kernel from a kernel", "warpcheck/Launcher. warpcheck/Resident. warpcheck/Gpu.forEach \
        warpcheck/Gpu.launch warpcheck/Gpu.keep warpcheck/Gpu.sum warpcheck/Gpu.min warpcheck/Gpu.max warpcheck/Gpu.reduce"),
    ("uses reflection", "java/lang/reflect/ java/lang/invoke/ java/lang/Class. java/lang/ClassLoader \
        java/lang/ClassValue java/lang/Module java/lang/StackWalker java/lang/Throwable.getStackTrace \
        jdk/internal/reflect/ sun/reflect/ java/security/ java/util/ServiceLoader"),
    ("uses threads", "java/lang/Thread java/lang/InheritableThreadLocal java/util/concurrent/ForkJoin \
        java/util/concurrent/CountedCompleter java/util/concurrent/Executor java/util/concurrent/ThreadPool \
        java/util/concurrent/CompletableFuture java/util/Timer"),
    ("waits for or wakes other threads", "java/lang/Object.wait java/lang/Object.notify"),
    ("parks threads; use synchronized or a ReentrantLock", "java/util/concurrent/locks/"),
    ("needs the host's locale or charset services", "java/util/Formatter java/text/ java/util/ResourceBundle \
        sun/util/locale/provider/ java/nio/charset/CharsetEncoder java/nio/charset/CharsetDecoder \
        java/nio/charset/Charset.lookup java/lang/CharacterName jdk/internal/icu/"),
    ("needs the JVM's collector or string table", "java/lang/ref/ java/lang/String.intern"),
];

/// The substitute for a method, named by the class that declares it.
pub fn find(method: &Member) -> Option<&'static Substitute> {
    static INDEX: LazyLock<FxHashMap<String, Substitute>> = LazyLock::new(|| {
        let mut index = FxHashMap::default();
        for (classes, methods, substitute) in table() {
            for class in classes.split(' ') {
                let row = |method| (format!("{class}.{method}"), substitute.clone());
                index.extend(methods.split(' ').map(row));
            }
        }
        index
    });
    let name = format!("{}.{}", method.owner, method.name);
    let parameters = method.descriptor.split_inclusive(')').next()?;
    INDEX.get(&name).or_else(|| INDEX.get(&(name + parameters)))
}

/// Refuses a method that cannot run on the device.
pub fn admit(class: &str, method: &str) -> Result<(), Obstacle> {
    let name = format!("{class}.{method}");
    let makes_a_lock = |class: &str| {
        let parts = ["ReentrantLock", "AbstractQueuedSynchronizer", "AbstractOwnableSynchronizer"];
        class == "Lock" || method == "<init>" && parts.iter().any(|part| class.starts_with(part))
    };
    let is_harmless = class.ends_with("Exception")
        || class.ends_with("Error")
        || class.contains(MADE)
        || method == "initialValue"
        || class.strip_prefix("java/util/concurrent/locks/").is_some_and(makes_a_lock);
    let applies = |prefixes: &str| prefixes.split(' ').any(|prefix| name.starts_with(prefix));
    match IMPOSSIBLE.iter().find(|(_, prefixes)| !is_harmless && applies(prefixes)) {
        Some((why, _)) if method == "<init>" => Err(format!("new {} {why}", dotted(class))),
        Some((why, _)) => Err(format!("{} {why}", dotted(&name))),
        None => Ok(()),
    }
}

/// Refuses a call that cannot run on the device, in code that may or may not be the JDK's.
pub fn admit_call(method: &Member, from_platform: bool) -> Result<(), Obstacle> {
    let on_stream = method.owner.starts_with("java/util/");
    if on_stream && !from_platform && matches!(&*method.name, "parallel" | "parallelStream") {
        return Err("a parallel stream uses threads".into());
    }
    match find(method) {
        Some(Substitute::Calls(..)) if !from_platform => admit(&method.owner, &method.name),
        Some(_) => Ok(()),
        None if matches!(&*method.name, "getClass" | "hashCode" | "equals") => Ok(()),
        None => admit(&method.owner, &method.name),
    }
}

/// Whether a regular expression is one character or a plain class of them, with or without a `+`. Such a
/// class treats alike all characters that come after ASCII and after those in its text.
pub fn is_separator(pattern: &str) -> bool {
    let is_plain_escape = |c: char| "sSwWdDtnrf".contains(c) || !c.is_ascii_alphanumeric();
    let is_one = |text: &str| match text.chars().collect::<Vec<_>>()[..] {
        [c] => !".$|()[{^?*+\\".contains(c),
        ['\\', c] => is_plain_escape(c),
        ['[', ref members @ .., ']'] if !members.is_empty() => {
            let mut members = members.iter().copied();
            while let Some(c) = members.next() {
                if "[]&".contains(c) || c == '\\' && !members.next().is_some_and(is_plain_escape) {
                    return false;
                }
            }
            true
        }
        _ => false,
    };
    pattern.chars().all(|c| c < '\u{d7ff}')
        && (is_one(pattern) || pattern.strip_suffix('+').is_some_and(is_one))
}
