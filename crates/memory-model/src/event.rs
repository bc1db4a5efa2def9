//! What threads do to memory, and where they run.

use std::fmt;

use crate::Queue;

/// The threads with which a strong operation synchronises, from the fewest to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// One block.
    Cta,
    /// One cluster of blocks.
    Cluster,
    /// One card.
    Gpu,
    /// Everything.
    Sys,
}

impl Scope {
    /// Every scope, the narrowest first.
    pub const ALL: [Scope; 4] = [Scope::Cta, Scope::Cluster, Scope::Gpu, Scope::Sys];

    /// The qualifier, without its dot.
    pub fn name(self) -> &'static str {
        ["cta", "cluster", "gpu", "sys"][self as usize]
    }
}

/// Where a thread runs. Each number counts within the level above it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The card.
    pub gpu: u32,
    /// The cluster.
    pub cluster: u32,
    /// The block.
    pub cta: u32,
}

impl Place {
    /// Names the instance of `scope` that holds this place: equal for the threads that share it.
    pub fn within(self, scope: Scope) -> Place {
        match scope {
            Scope::Cta => self,
            Scope::Cluster => Place { cta: 0, ..self },
            Scope::Gpu => Place { gpu: self.gpu, ..Place::default() },
            Scope::Sys => Place::default(),
        }
    }

    /// The narrowest scope that holds both places.
    pub fn shared_scope(self, other: Place) -> Scope {
        let shared = |scope: &Scope| self.within(*scope) == other.within(*scope);
        Scope::ALL.into_iter().find(shared).unwrap_or(Scope::Sys)
    }
}

/// An operation's semantics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Order {
    /// `.weak`
    Weak,
    /// `.relaxed`
    Relaxed,
    /// `.acquire`
    Acquire,
    /// `.release`
    Release,
    /// `.acq_rel`
    AcqRel,
    /// `.sc`, for fences.
    Sc,
}

impl Order {
    /// Every order. None implies one that comes after it.
    pub const ALL: [Order; 6] =
        [Order::Weak, Order::Relaxed, Order::Acquire, Order::Release, Order::AcqRel, Order::Sc];

    /// The qualifier, without its dot.
    pub fn name(self) -> &'static str {
        ["weak", "relaxed", "acquire", "release", "acq_rel", "sc"][self as usize]
    }

    /// Whether a read or fence with this order can end an acquire pattern.
    pub fn acquires(self) -> bool {
        matches!(self, Order::Acquire | Order::AcqRel | Order::Sc)
    }

    /// Whether a write or fence with this order can start a release pattern.
    pub fn releases(self) -> bool {
        matches!(self, Order::Release | Order::AcqRel | Order::Sc)
    }
}

/// An order with its scope. The scope of a weak operation means nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Strength {
    /// The semantics.
    pub order: Order,
    /// The scope.
    pub scope: Scope,
}

impl Strength {
    /// That of a plain access.
    pub const WEAK: Strength = Strength { order: Order::Weak, scope: Scope::Cta };

    /// Whether this is anything but weak.
    pub fn is_strong(self) -> bool {
        self.order != Order::Weak
    }

    /// Whether this gives every guarantee that `other` gives.
    pub fn implies(self, other: Strength) -> bool {
        let ordered =
            self.order >= other.order && (self.order.acquires() || !other.order.acquires());
        !other.is_strong() || ordered && self.scope >= other.scope
    }

    /// Whether two operations at these places are strong, each in the other's scope.
    pub fn mutual(self, place: Place, other: Strength, other_place: Place) -> bool {
        let needed = place.shared_scope(other_place);
        [self, other].iter().all(|each| each.is_strong() && each.scope >= needed)
    }
}

impl fmt::Display for Strength {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.order {
            Order::Weak => f.write_str("weak"),
            order => write!(f, "{}.{}", order.name(), self.scope.name()),
        }
    }
}

/// The path by which an access reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Proxy {
    /// Ordinary loads, stores and atomics.
    Generic,
    /// The surface cache.
    Surface,
    /// The texture cache.
    Texture,
    /// The constant cache.
    Constant,
    /// Bulk copies, and `wgmma`'s reads of shared memory.
    Async,
}

impl Proxy {
    /// Every proxy.
    pub const ALL: [Proxy; 5] =
        [Proxy::Generic, Proxy::Surface, Proxy::Texture, Proxy::Constant, Proxy::Async];

    /// The name that `fence.proxy` knows it by.
    pub fn name(self) -> &'static str {
        ["generic", "surface", "texture", "constant", "async"][self as usize]
    }

    /// Whether an access through this proxy, which is causally before one through `later` in its
    /// block, still needs a proxy fence. It is the same for reads and writes. The end of an
    /// asynchronous operation is followed by an implicit fence, so only the way in needs one.
    pub fn needs_fence_before(self, later: Proxy) -> bool {
        self != later && (self, later) != (Proxy::Async, Proxy::Generic)
    }

    /// The same for global memory and two blocks. They share only the generic proxy, so the path
    /// leads through that.
    pub fn needs_fence_across_blocks(self, later: Proxy) -> bool {
        self.needs_fence_before(Proxy::Generic) || Proxy::Generic.needs_fence_before(later)
    }
}

/// The memory that a fence is limited to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Window {
    /// `.global`
    Global,
    /// `.shared::cta`: the shared memory of the fence's block.
    OwnShared,
    /// `.shared::cluster`
    ClusterShared,
}

impl Window {
    /// Whether a fence at `place` covers a location, given the block whose shared memory that is in.
    pub fn covers(self, place: Place, block: Option<Place>) -> bool {
        match self {
            Window::Global => block.is_none(),
            Window::OwnShared => block == Some(place),
            Window::ClusterShared => block.is_some(),
        }
    }
}

/// A one-sided fence of cluster scope that orders only some accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restriction {
    /// `fence.release.sync_restrict::shared::cta`
    Release,
    /// `fence.acquire.sync_restrict::shared::cluster`
    Acquire,
    /// The same as `Release`, with `.proxy.async::generic`.
    ProxyRelease,
    /// The same as `Acquire`, likewise. After a `ProxyRelease`, it leads into the asynchronous proxy.
    ProxyAcquire,
    /// `fence.mbarrier_init.release`, which covers its thread's `mbarrier.init`.
    BarrierInit,
}

impl Restriction {
    /// The fence's order and scope.
    pub fn strength(self) -> Strength {
        let acquires = matches!(self, Restriction::Acquire | Restriction::ProxyAcquire);
        Strength {
            order: if acquires { Order::Acquire } else { Order::Release },
            scope: Scope::Cluster,
        }
    }

    pub(crate) fn window(self) -> Option<Window> {
        match self {
            Restriction::Release | Restriction::ProxyRelease => Some(Window::OwnShared),
            Restriction::Acquire | Restriction::ProxyAcquire => Some(Window::ClusterShared),
            Restriction::BarrierInit => None,
        }
    }
}

/// What a read or write touches. Accesses overlap completely or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The physical location.
    pub location: usize,
    /// The virtual address. Aliases are different addresses of one location.
    pub address: usize,
    /// The proxy.
    pub proxy: Proxy,
}

/// What an event does. An atomic operation is a read and a write, joined by `rmw`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A load, or the read of an `atom`.
    Read(Access),
    /// A read that forms no acquire pattern: of a `red`, of an update of an `mbarrier`, or of a wait that fails.
    ReductionRead(Access),
    /// A store, or the write of an atomic operation.
    Write(Access),
    /// `fence` or `membar`. A weak one orders nothing.
    Fence,
    /// A fence between this proxy and the generic one.
    ProxyFence(Proxy),
    /// A fence between aliases.
    AliasFence,
    /// `fence.proxy.async`, for all memory or for some.
    AsyncFence(Option<Window>),
    /// A restricted fence. The event has its [`Restriction::strength`].
    RestrictedFence(Restriction),
    /// `wgmma.fence`
    MatrixFence,
    /// Closes a group of the thread's asynchronous operations.
    Commit(Queue),
    /// Waits for the thread's groups.
    Wait {
        /// Their kind.
        queue: Queue,
        /// How many of the latest may still be under way.
        pending: u32,
        /// Whether it waits only until they have read their sources.
        reads_only: bool,
    },
    /// An arrival at a barrier, or a wait for the cluster's. A relaxed one releases only through a fence.
    Barrier,
}

/// One operation of one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The thread; none for the write of a location's initial value.
    pub thread: Option<usize>,
    /// What it does.
    pub action: Action,
    /// Its order and scope. Both events of an atomic operation carry the operation's.
    pub strength: Strength,
}

impl Event {
    /// The write of a location's initial value.
    pub fn initial(location: usize, address: usize) -> Event {
        let access = Access { location, address, proxy: Proxy::Generic };
        Event { thread: None, action: Action::Write(access), strength: Strength::WEAK }
    }

    /// What it touches, if it reads or writes.
    pub fn access(&self) -> Option<Access> {
        match self.action {
            Action::Read(access) | Action::ReductionRead(access) | Action::Write(access) => {
                Some(access)
            }
            _ => None,
        }
    }

    /// Whether it is a fence that can start or end a pattern.
    pub(crate) fn is_fence(&self) -> bool {
        matches!(self.action, Action::Fence | Action::RestrictedFence(_))
    }

    /// Whether it reads.
    pub fn is_read(&self) -> bool {
        matches!(self.action, Action::Read(_) | Action::ReductionRead(_))
    }

    /// Whether it writes.
    pub fn is_write(&self) -> bool {
        matches!(self.action, Action::Write(_))
    }
}
