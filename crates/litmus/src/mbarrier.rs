//! The state of an `mbarrier`, packed into the value of its location.

/// An `mbarrier` that is initialised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mbarrier {
    /// The parity of the phase that is under way.
    pub parity: bool,
    /// The arrivals that a phase needs, those that this one still needs, and the bytes.
    pub expected: i64,
    pub pending: i64,
    pub bytes: i64,
}

/// What an instruction does to one. Its operands are a count of arrivals and a count of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Expects the bytes, and arrives.
    Arrive,
    /// The same, and later phases need that many fewer arrivals.
    Drop,
    Expect,
    Complete,
}

/// The counts stay below this. An object that is not initialised holds 0.
pub(crate) const LIMIT: i64 = 1 << 20;
const VALID: i64 = 1 << 62;
const PARITY: i64 = 1 << 61;

impl Mbarrier {
    pub fn new(count: i64) -> Mbarrier {
        Mbarrier { parity: false, expected: count, pending: count, bytes: 0 }
    }

    pub fn of(value: i64) -> Option<Mbarrier> {
        let count = |shift: u32| value >> shift & (LIMIT - 1);
        let bytes = (value & (2 * LIMIT - 1)) - LIMIT;
        let state = Mbarrier {
            parity: value & PARITY != 0,
            expected: count(41),
            pending: count(21),
            bytes,
        };
        (value & VALID != 0).then_some(state)
    }

    pub fn value(self) -> i64 {
        VALID
            | (i64::from(self.parity) * PARITY)
            | self.expected << 41
            | self.pending << 21
            | (self.bytes + LIMIT)
    }

    /// Nothing if a count leaves its range, which PTX leaves undefined.
    pub fn after(mut self, change: Change, [arrivals, bytes]: [i64; 2]) -> Option<Mbarrier> {
        let [arrivals, bytes] = [arrivals, bytes].map(|count| i64::from(count as i32));
        self.bytes += if change == Change::Complete { -bytes } else { bytes };
        self.pending -= arrivals;
        self.expected -= if change == Change::Drop { arrivals } else { 0 };
        if self.pending == 0 && self.bytes == 0 {
            (self.parity, self.pending) = (!self.parity, self.expected);
        }
        let fits = [self.expected, self.pending, self.bytes.abs()]
            .iter()
            .all(|it| (0..LIMIT).contains(it));
        fits.then_some(self)
    }

    /// Whether a phase is over. It is named by its parity, or by the state that an arrival in it returned.
    pub fn has_passed(self, phase: i64, by_parity: bool) -> Option<bool> {
        Some(self.parity != if by_parity { phase & 1 == 1 } else { Mbarrier::of(phase)?.parity })
    }

    /// Whether nothing has happened yet in the phase that is under way.
    pub fn is_at_rest(self) -> bool {
        self.pending == self.expected && self.bytes == 0
    }
}

impl std::fmt::Display for Mbarrier {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "(parity {}, {} pending, {} bytes)",
            u8::from(self.parity),
            self.pending,
            self.bytes
        )
    }
}
