//! Random kernels, in a part of C that both device.h and native.h give a meaning.
//!
//! A kernel is a series of phases that are correct by design, with a few slips, and with faults
//! behind guards that only rare inputs pass. Each statement has a line of its own.

use rand::prelude::*;

/// The inputs at which arithmetic tends to go wrong.
#[rustfmt::skip]
pub const EDGES: [i32; 16] =
    [0, 0, 0, 1, -1, 2, 3, 7, 32, 255, 256, -128, 65535, 1 << 30, i32::MAX, i32::MIN];

const VARIABLES: [&str; 7] = ["i", "j", "u", "h", "c", "w", "z"];

pub struct Generated {
    pub text: String,
    pub shared_bytes: i64,
    /// The thread and the inputs whose values the pinned guards compare with.
    pub target: (usize, [i32; 2]),
    pub pins: std::ops::Range<usize>,
}

struct Generator {
    random: StdRng,
    lines: Vec<String>,
    threads: u32,
    /// The bytes that each thread owns, in shared memory and in `a`.
    slot_bytes: u32,
    target: (usize, [i32; 2]),
    next_pin: usize,
    assigned: Vec<&'static str>,
    /// How likely each slip is.
    carelessness: f64,
    /// Whether `b` and the flag are still unused.
    has_spare: bool,
}

/// A kernel for two blocks of some threads. Its pins are numbered from `first_pin`.
pub fn kernel(name: &str, seed: u64, threads: u32, first_pin: usize) -> Generated {
    let mut random = StdRng::seed_from_u64(seed);
    let inputs = [0; 2].map(|_| match random.random_range(0..4) {
        0 => random.random(),
        _ => *EDGES.choose(&mut random).unwrap(),
    });
    let thread = *[0, random.random_range(0..2 * threads)].choose(&mut random).unwrap();
    let mut generator = Generator {
        slot_bytes: *[4, 8, 8, 16].choose(&mut random).unwrap(),
        carelessness: *[0.0, 0.03, 0.1].choose(&mut random).unwrap(),
        random,
        lines: Vec::new(),
        threads,
        target: (thread as usize, inputs),
        next_pin: first_pin,
        assigned: Vec::new(),
        has_spare: true,
    };
    let phases = generator.random.random_range(1..=3);
    if generator.below(4) == 0 {
        generator.clear();
    }
    generator.phases(phases, true);
    let Generator { lines, slot_bytes, target, next_pin, .. } = generator;
    let words = threads * slot_bytes / 4;
    Generated {
        text: format!("KERNEL({name}, {threads}, {words})\n{}\nEND\n", lines.join("\n")),
        shared_bytes: (words * 4).into(),
        target,
        pins: first_pin..next_pin,
    }
}

impl Generator {
    fn below(&mut self, count: u32) -> u32 {
        self.random.random_range(0..count)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices.choose(&mut self.random).unwrap().clone()
    }

    fn slips(&mut self) -> bool {
        self.random.random_bool(self.carelessness)
    }

    fn say(&mut self, line: impl Into<String>) {
        self.lines.push(line.into());
    }

    /// A statement that a correct kernel needs.
    fn need(&mut self, line: &str) {
        if !(self.slips() || self.slips()) {
            self.say(line);
        }
    }

    fn constant(&mut self) -> String {
        match self.below(4) {
            0 => format!("(int){}u", self.pick(&EDGES) as u32),
            1 => format!("{}u", self.pick(&EDGES) as u32),
            _ => self.below(9).to_string(),
        }
    }

    fn atom(&mut self) -> &'static str {
        let known = [&["n", "m", "tid", "tid", "gid"], &self.assigned[..], &self.assigned].concat();
        self.pick(&known)
    }

    fn value(&mut self, depth: u32) -> String {
        if depth == 0 {
            return self.atom().to_owned();
        }
        let (x, v, constant) = (self.value(depth - 1), self.atom(), self.constant());
        let y = if self.below(2) == 0 { constant.clone() } else { self.atom().to_owned() };
        let (small, divisor) = (self.below(8) + 1, self.pick(&[2, 3, 8, 10, 256, -3]));
        let bits = self.pick(&["&", "|", "^"]);
        match self.below(20) {
            0..=2 => format!("({x} {} {y})", self.pick(&["+", "-"])),
            3 => format!("({x} * {constant})"),
            4 => format!("({x} {bits} {y})"),
            5 => format!("({x} {} {})", self.pick(&["<<", ">>"]), self.pick(&[small, 31, 16])),
            6 => format!("((unsigned){x} {} ({v} & 31))", self.pick(&["<<", ">>"])),
            7 | 8 => format!("({x} {} {divisor})", self.pick(&["/", "%"])),
            9 | 10 => {
                let narrow = ["signed char", "unsigned char", "short", "unsigned short"];
                let wide = ["int", "unsigned", "long long", "unsigned long long"];
                format!("({}){x}", self.pick(&[narrow, wide].concat()))
            }
            11 => format!("({} ? {x} : {y})", self.condition(depth - 1)),
            // Bit operations whose operands are in range only on their own path.
            12 => format!("({v} > 0 ? {v} {bits} ({v} - 1) : {x})"),
            13 => format!("({v} >= {small} ? ({v} - {small}) {bits} tid : {y})"),
            14 => format!("({v} && !({v} & ({v} - 1)))"),
            15 => format!("{}({x})", self.pick(&["~", "!", "-"])),
            16 => {
                let (name, ty) = (self.pick(&["MIN", "MAX"]), self.pick(&["int", "unsigned"]));
                format!("{name}(({ty}){x}, ({ty}){y})")
            }
            17 => format!("{}((int){x})", self.pick(&["POPC", "CLZ", "FFS"])),
            18 => format!("ABS((short){x} + 0)"),
            _ => match self.below(4) {
                0 => format!("UMULHI((unsigned){x}, (unsigned){constant})"),
                1 => format!("MUL24((int){x}, (int){constant})"),
                2 => format!("FUNNEL((unsigned){x}, (unsigned){v}, {small}u)"),
                _ => format!("((signed char){x} * tid)"),
            },
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let (x, relation) = (self.value(depth), self.pick(&["<", "<=", "==", "!=", ">", ">="]));
        let y = if self.below(3) == 0 { self.atom().to_owned() } else { self.constant() };
        format!("({x} {relation} {y})")
    }

    fn variable(&mut self) -> &'static str {
        let variable = self.pick(&VARIABLES);
        self.assigned.push(variable);
        variable
    }

    fn assign(&mut self) -> &'static str {
        let depth = self.below(2) + 1;
        let (value, variable) = (self.value(depth), self.variable());
        self.say(format!("{variable} = {value};"));
        variable
    }

    /// A slot for each thread. Most are distinct only if the block's size is a power of two.
    fn permutation(&mut self) -> String {
        let shift = self.below(3) + 1;
        match self.below(10) {
            0 => "(size - 1 - tid)".into(),
            1 => format!("(tid ^ {shift})"),
            2 => format!("((tid + {shift}) % size)"),
            3 => "(tid * 3 % size)".into(),
            4 => "((tid + m) % size)".into(),
            5 => "((unsigned char)(tid + n) & (size - 1))".into(),
            _ => "tid".into(),
        }
    }

    /// The index of some bytes within a slot.
    fn index(&mut self, array: &str, slot: &str, bytes: u32) -> String {
        let (ratio, slipped) = (self.slot_bytes / bytes, self.slips());
        let slot = if slipped && self.below(2) == 0 { self.permutation() } else { slot.into() };
        let has_blocks = array == "a" && !self.slips();
        let slot = if has_blocks { format!("(bid * size + {slot})") } else { slot };
        match self.below(4) {
            _ if ratio == 0 => slot,
            _ if slipped => format!("{slot} * {ratio} + {}", self.pick(&[-1, ratio as i32])),
            0 => format!("{slot} * {ratio} + ({} & {})", self.atom(), ratio - 1),
            _ => format!("{slot} * {ratio} + {}", self.below(ratio)),
        }
    }

    fn access(&mut self, array: &str, slot: &str, writes: bool) {
        let most = if self.slips() { 16 } else { self.slot_bytes };
        let bytes = self.pick(&[1, 2, 4, 4, 8, 8, 16]).min(most);
        let (index, value) = (self.index(array, slot, bytes), self.atom());
        let to = if writes { "" } else { self.variable() };
        let ty = ["unsigned char", "short", "int", "long long", ""][bytes.ilog2() as usize];
        let line = match (bytes, self.below(3), writes) {
            (4, 0, true) => format!("STORE_VOLATILE({array}, {index}, {value});"),
            (4, 0, false) => format!("LOAD_VOLATILE({to}, {array}, {index});"),
            (8, 0, false) => format!("LOAD_SECOND({to}, {array}, {index});"),
            (8, 1, true) | (16, _, true) => {
                format!("STORE{}({array}, {index}, {value});", bytes / 4)
            }
            (8, 1, false) | (16, _, false) => format!("LOAD{}({to}, {array}, {index});", bytes / 4),
            (_, _, true) => format!("STORE({ty}, {array}, {index}, {value});"),
            (_, _, false) => format!("LOAD({to}, {ty}, {array}, {index});"),
        };
        self.say(line);
    }

    /// Writes all of `s`, or with a slip all but a part.
    fn clear(&mut self) {
        let words = self.threads * self.slot_bytes / 4;
        let (start, end) = (u32::from(self.slips()), words - u32::from(self.slips()));
        if self.below(2) == 0 {
            self.say(format!(
                "for (l = tid + {start}; l < {end}; l += size) {{\nSTORE(int, s, l, 0);\n}}"
            ));
        } else {
            let (slot, ratio) = (self.permutation(), self.slot_bytes / 4);
            let arm = |value| {
                format!(
                    "for (l = {start}; l < {ratio}; l++) {{\nSTORE(int, s, {slot} * {ratio} + l, {value});\n}}"
                )
            };
            let (condition, otherwise) =
                (self.condition(1), if self.slips() { String::new() } else { arm(0) });
            self.say(format!("if {condition} {{\n{}\n}} else {{\n{otherwise}\n}}", arm(1)));
        }
        self.say("SYNC;");
    }

    fn phases(&mut self, count: u32, may_loop: bool) {
        for phase in 0..count {
            if phase > 0 {
                let barrier = self.pick(&["SYNC;", "SYNC;", "SYNC;", "WARP_SYNC;"]);
                let is_enough = self.threads <= 32 || self.slips();
                match self.slips() {
                    true => self.guarded(|generator| generator.say("SYNC;")),
                    false => self.need(if is_enough { barrier } else { "SYNC;" }),
                }
            }
            let array = self.pick(&["s", "s", "a"]);
            match self.below(20) {
                0..=3 => self.own_slots(array),
                4..=6 => self.any_reads(array),
                7..=11 => self.planted_fault(array),
                12 => self.one_writer(array),
                13 | 14 => self.copies(),
                15 => self.atomics(),
                16 => self.early_exit(array),
                17 if std::mem::take(&mut self.has_spare) => self.use_spare(),
                _ if may_loop => self.repeated(),
                _ => self.own_slots(array),
            }
        }
    }

    fn guarded(&mut self, body: impl FnOnce(&mut Self)) {
        let condition = self.condition(1);
        self.say(format!("if {condition} {{"));
        body(self);
        self.say("}");
    }

    fn own_slots(&mut self, array: &str) {
        let slot = self.permutation();
        self.access(array, &slot, true);
        for _ in 0..self.below(3) {
            let writes = self.below(2) == 0;
            match self.below(4) {
                0 => _ = self.assign(),
                1 => self.guarded(|generator| generator.access(array, &slot, writes)),
                _ => self.access(array, &slot, writes),
            }
        }
    }

    fn any_reads(&mut self, array: &str) {
        let slot = match self.below(3) {
            0 => format!("((unsigned){} % size)", self.value(1)),
            _ => self.permutation(),
        };
        self.access(array, &slot, false);
        if self.below(3) == 0 {
            let (index, to) = (self.atom(), self.variable());
            let (table, mask) = (self.pick(&["in", "table"]), if self.slips() { 15 } else { 7 });
            self.say(format!("LOAD_CACHED({to}, {table}, {index} & {mask});"));
        }
    }

    /// A fault behind a comparison with the value that one thread computes for one input. With a
    /// miss the value is another, so that the fault may be unreachable.
    fn planted_fault(&mut self, array: &str) {
        self.access(array, "tid", true);
        let variable = (0..=self.below(2)).map(|_| self.assign()).last().unwrap();
        let (thread, [n, m]) = self.target;
        let miss = self.pick(&[0, 0, 1, -1]);
        let exact = [format!("n == (int){}u", n as u32), format!("m == {}u", m as u32)];
        let exact = [&exact[..], &[format!("gid == {thread}")]].concat();
        let kept = exact.into_iter().filter(|_| miss != 0 || self.below(2) == 0);
        let also = kept.chain(["1".into()]).collect::<Vec<_>>().join(" && ");
        self.say(format!("WHEN_PINNED({}, {variable}, {miss}, {also}) {{", self.next_pin));
        self.next_pin += 1;
        let ratio = self.slot_bytes / 4;
        match self.below(7) {
            4 => self.say("LOAD_AT_BYTE(l, tid * 4 + 2);"),
            5 => self.say(format!("DIVIDE(l, gid - {thread});\nSTORE(int, s, tid * {ratio}, l);")),
            6 => self.say("LOAD_SCALED(l, tid + 3, 1000000000);"),
            0 => self.say("ATOMIC_ADD(l, table, 8, 1);"),
            1 => self.say(format!("LOAD(l, int, s, size * {ratio});")),
            _ => {
                let start = if array == "a" { "bid * size + " } else { "" };
                let load = ["LOAD_VOLATILE", "LOAD2", "LOAD4"][ratio.ilog2() as usize];
                self.say(format!("{load}(l, {array}, {start}(tid ^ 1));"));
            }
        }
        self.say("}");
    }

    fn one_writer(&mut self, array: &str) {
        let chosen = match self.below(3) {
            _ if self.slips() => self.condition(1),
            0 => "(tid == m % size)".to_owned(),
            1 => format!("({} == (n & 3))", self.permutation()),
            _ => "(tid == 0)".to_owned(),
        };
        self.say(format!("if {chosen} {{"));
        self.access(array, "0", true);
        self.say("}");
    }

    /// Two groups of copies, of which the first is waited for and read before the second.
    fn copies(&mut self) {
        let (slot, bytes) = (self.permutation(), (self.slot_bytes / 2).max(4));
        let parts = self.slot_bytes / bytes;
        for part in 0..parts {
            self.say(format!("COPY({bytes}, {slot} * {parts} + {part});"));
            self.need("COMMIT;");
        }
        for part in 0..parts {
            let left = parts - 1 - part + u32::from(self.slips());
            self.need(&format!("WAIT({left});"));
            let reader = if self.slips() { self.permutation() } else { slot.clone() };
            self.say(format!("LOAD(l, int, s, ({reader} * {parts} + {part}) * {});", bytes / 4));
        }
    }

    fn atomics(&mut self) {
        let (array, index, amount) = (self.pick(&["s", "table"]), self.value(1), self.atom());
        let (mask, to) = (if self.slips() { 15 } else { 3 }, self.variable());
        self.say(format!("ATOMIC_ADD({to}, {array}, {index} & {mask}, {amount});"));
        if self.slips() {
            self.say(format!("LOAD_VOLATILE(l, {array}, 0);"));
            self.say(format!("if (l < 255) {{\nSTORE_VOLATILE({array}, 0, l + 1);\nFENCE;\n}}"));
        }
    }

    fn early_exit(&mut self, array: &str) {
        if self.below(2) == 0 {
            self.own_slots(array);
        }
        let condition = match self.below(3) {
            0 => self.condition(1),
            _ => self.pick(&["(gid >= n)", "(tid >= size / 2)", "(bid == m)"]).to_owned(),
        };
        self.say(format!("if {condition} EXIT;"));
    }

    fn repeated(&mut self) {
        let bound = if self.slips() { "(tid & 3)" } else { self.pick(&["2", "(n & 3)", "n"]) };
        self.say(format!("for (k = 0; k < {bound}; k++) {{\nTICK;"));
        self.assigned.push("k");
        let (count, has_spare) = (self.below(2) + 1, self.has_spare);
        self.has_spare = self.slips();
        self.phases(count, false);
        self.has_spare = has_spare;
        self.need("SYNC;");
        self.say("}");
    }

    /// Writes to `b` that a ticket, a stride or a flag keeps apart.
    fn use_spare(&mut self) {
        match self.below(3) {
            0 => {
                let amount = if self.slips() || self.slips() { "(tid & 1) + 1" } else { "2" };
                self.say(format!("ATOMIC_ADD(l, table, 7, {amount});"));
                self.say("STORE(int, b, l + 1, gid);\nSTORE(int, b, l, gid);");
            }
            1 => {
                let stride = if self.slips() || self.slips() { "size" } else { "size * blocks" };
                self.say(format!("for (l = gid; l < (n & 255); l += {stride}) {{"));
                self.say("STORE(int, b, l, gid);\n}");
            }
            _ => {
                let (atomic, writer) = (self.below(2), if self.slips() { "tid" } else { "gid" });
                self.say(format!("if ({writer} == 0) {{\nSTORE(int, b, 0, gid + 1);"));
                self.need("FENCE;");
                self.say(format!("SIGNAL({atomic});\n}}\nif (tid == 0) {{"));
                self.need(&format!("AWAIT({atomic});"));
                self.need("FENCE;");
                self.say("}");
                self.need("SYNC;");
                self.say("LOAD(l, int, b, 0);");
            }
        }
    }
}
