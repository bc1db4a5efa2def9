//! Opening a card and asking about it.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{CudaContext, result};

use crate::{Error, Result};

/// A compute capability: 90 for `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(pub u32);

impl Arch {
    /// The oldest that Warpcheck runs on.
    pub const OLDEST: Arch = Arch(75);
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}

/// An open card. All work goes to its default stream, so it runs in the order issued.
#[derive(Clone, Debug)]
pub struct Device {
    context: Arc<CudaContext>,
    name: String,
    arch: Arch,
    multiprocessors: u32,
}

impl Device {
    /// Whether NVIDIA's driver is installed. This is quick, and opens nothing.
    pub fn check_driver() -> Result<()> {
        // SAFETY: this only tries to load NVIDIA's own library.
        if unsafe { sys::is_culib_present() } {
            Ok(())
        } else {
            Err(Error::Unavailable("no NVIDIA driver is installed (libcuda was not found)".into()))
        }
    }

    /// Opens the first card that `CUDA_VISIBLE_DEVICES` leaves. This takes about 0.3 s.
    pub fn open() -> Result<Device> {
        Device::open_nth(0)
    }

    /// The number of visible cards.
    pub fn count() -> Result<usize> {
        Device::check_driver()?;
        let count = CudaContext::device_count()
            .map_err(|cause| Error::Unavailable(format!("the driver finds no card: {cause:?}")))?;
        Ok(count as usize)
    }

    /// The architecture of a visible card, without the wait for opening it.
    pub fn arch_of(ordinal: usize) -> Result<Arch> {
        Device::count()?;
        let card = result::device::get(ordinal as i32)?;
        // SAFETY: the driver has just returned `card`.
        let ask = |attribute| unsafe { result::device::get_attribute(card, attribute) };
        let major = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let arch = Arch((major * 10 + minor) as u32);
        if arch < Arch::OLDEST {
            let oldest = Arch::OLDEST;
            return Err(Error::Unavailable(format!("the card is {arch}, older than {oldest}")));
        }
        Ok(arch)
    }

    /// Opens one of the visible cards.
    pub fn open_nth(ordinal: usize) -> Result<Device> {
        let arch = Device::arch_of(ordinal)?;
        let context = CudaContext::new(ordinal)?;
        let multiprocessors =
            context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        Ok(Device { name: context.name()?, arch, multiprocessors: multiprocessors as u32, context })
    }

    /// The card for a test to run on. Without one, says that the test is skipped.
    pub fn for_test(test: &str) -> Option<Device> {
        use std::io::Write;
        // Written directly, since the test harness hides what `eprintln!` prints.
        let report = |cause: &Error| drop(writeln!(std::io::stderr(), "skipped {test}: {cause}"));
        Device::open().inspect_err(report).ok()
    }

    /// The product name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compute capability.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The number of streaming multiprocessors.
    pub fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    /// Whether blocks can wait for each other. Some virtual and shared cards do not allow it.
    pub fn has_cooperative_launch(&self) -> Result<bool> {
        Ok(self.context.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)? != 0)
    }

    /// Free and total bytes of the card's memory.
    pub fn memory(&self) -> Result<(usize, usize)> {
        self.bind()?;
        Ok(result::mem_get_info()?)
    }

    /// One of the driver's device attributes, by its number in `CUdevice_attribute`.
    pub fn attribute(&self, number: u8) -> Result<i32> {
        assert!((1..=40).contains(&number), "only the first attributes are in every driver");
        // SAFETY: each of these numbers is a variant.
        Ok(self
            .context
            .attribute(unsafe { std::mem::transmute::<u32, Attribute>(number.into()) })?)
    }

    /// Sets the stack of every thread, which recursion needs. It is reserved for all resident threads.
    pub fn set_stack_bytes(&self, bytes: usize) -> Result<()> {
        self.bind()?;
        Ok(result::ctx::set_limit(sys::CUlimit::CU_LIMIT_STACK_SIZE, bytes)?)
    }

    /// Waits for everything issued so far, and returns the error of any launch that failed.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.context.synchronize()?)
    }

    /// Waits before something is freed, as the driver does not promise to. After a failed launch
    /// nothing can be freed, and this is false.
    pub(crate) fn becomes_idle(&self) -> bool {
        self.synchronize().is_ok()
    }

    /// Makes this card the calling thread's current one.
    pub(crate) fn bind(&self) -> Result<()> {
        Ok(self.context.bind_to_thread()?)
    }
}
