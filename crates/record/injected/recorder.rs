//! Follows a process's kernels and allocations, and logs each launch that is new.

use std::collections::HashMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use crate::arguments::{Argument, POINTER, Pointer};
use crate::cuda::{self, AttributeValue, Driver, Handle, Shape, Values};
use crate::log::{Log, REMEMBERED_BYTES, Seen};
use crate::made::{Made, Written};
use crate::streams::{LEGACY, Name, PER_THREAD, Streams};
use crate::tensor_box::{MAP_BYTES, TensorBox};
use crate::unlisted::Unlisted;
use crate::varying::Varying;

/// Where addresses lie. Other words are numbers, and need no question to the driver.
const ADDRESSES: Range<u64> = 1 << 32..1 << 49;

pub struct Launch {
    pub function: Handle,
    pub shape: Shape,
    pub values: Values,
    /// Zeros if there are no clusters.
    pub cluster: [u32; 3],
    pub cooperative: bool,
    /// A node of a graph has none.
    pub stream: Option<Handle>,
    pub is_dependent: bool,
}

impl Launch {
    pub fn new(function: Handle, shape: Shape, values: Values) -> Launch {
        let (cluster, cooperative, stream, is_dependent) = Default::default();
        Launch { function, shape, values, cluster, cooperative, stream, is_dependent }
    }

    pub fn set(&mut self, attribute: u32, value: &AttributeValue) {
        match attribute {
            cuda::COOPERATIVE => self.cooperative = value.0[0] != 0,
            _ => self.cluster = [value.0[0], value.0[1], value.0[2]],
        }
    }
}

struct Kernel {
    /// Its number in the log.
    number: u32,
    /// Where each parameter lies in a packed buffer of arguments.
    parameters: Vec<Range<usize>>,
    /// What `__cluster_dims__` asks for, or zeros.
    cluster: [u32; 3],
}

pub struct Recorder {
    pub driver: Driver,
    pub log: Log,
    pub streams: Streams<Arc<Made>>,
    /// The context of the call that is being handled, and whether its default stream is its thread's.
    pub context: Handle,
    pub is_per_thread: bool,
    /// The graphs of each conditional node.
    pub bodies: HashMap<Handle, Vec<Handle>>,
    /// The kept image that each module, library, kernel and function came from.
    images: HashMap<Handle, usize>,
    kernels: HashMap<Handle, Arc<Kernel>>,
    described: u32,
    /// Launches with their addresses, since the last time that memory was freed.
    exact: Seen<Arc<Made>>,
    made: u64,
    written: Written,
    /// By kernel and launch sizes.
    varying: HashMap<[[u32; 3]; 4], Varying>,
    value_limit: usize,
    promised: Vec<Range<u64>>,
    /// The extents and the element of each tensor map that the driver has made.
    maps: HashMap<[u8; MAP_BYTES], (Vec<u32>, u32)>,
}

impl Recorder {
    pub fn new(driver: Driver, log: Log) -> Recorder {
        let (bodies, images, kernels, described, exact, written, varying, promised) =
            Default::default();
        let limit = std::env::var("WARPCHECK_RECORD_VALUES").ok().and_then(|n| n.parse().ok());
        let value_limit = limit.unwrap_or(usize::MAX);
        Recorder {
            driver,
            log,
            streams: Streams::new(),
            context: 0,
            is_per_thread: false,
            made: 0,
            bodies,
            images,
            kernels,
            described,
            exact,
            written,
            varying,
            value_limit,
            promised,
            maps: HashMap::new(),
        }
    }

    pub fn loaded(&mut self, module: Handle, image: Option<&[u8]>) {
        match image.and_then(|image| self.log.keep(image)) {
            Some(image) => self.images.insert(module, image),
            None => self.images.remove(&module),
        };
    }

    pub fn derived(&mut self, handle: Handle, owner: Handle) {
        let image = self.images.get(&owner).copied();
        let before = match image {
            Some(image) => self.images.insert(handle, image),
            None => self.images.remove(&handle),
        };
        if before != image {
            self.kernels.remove(&handle);
        }
    }

    /// Handles are used again after their module has gone.
    pub fn unloaded(&mut self, module: Handle) {
        if let Some(gone) = self.images.remove(&module) {
            self.images.retain(|_, image| *image != gone);
        }
        self.forget_kernels();
    }

    pub fn forget_kernels(&mut self) {
        self.kernels.clear();
    }

    /// Records a launch, and again with the larger clusters that the card may give it instead.
    ///
    /// # Safety
    /// The driver has just accepted the launch.
    pub unsafe fn launched_or_as(
        &mut self,
        mut launch: Launch,
        preferred: Option<&AttributeValue>,
    ) {
        // SAFETY: the caller vouches for the launch.
        let made = match unsafe { self.made(&launch) } {
            Ok(made) => made,
            Err(problem) => return self.log.problem(problem),
        };
        let mut unlisted = Unlisted::Nothing;
        match launch.stream.and_then(|stream| self.running(stream)) {
            Some(name) => {
                self.streams.launch(name, made.clone(), launch.is_dependent, |earlier, relation| {
                    let list = |earlier: &Arc<Made>| {
                        self.written.overlap(&mut self.log, &made, earlier, relation)
                    };
                    unlisted = unlisted.max(earlier.map_or(Unlisted::Arrays, list));
                })
            }
            None => unlisted = Unlisted::Arrays,
        }
        self.written.launch(&mut self.log, &made, unlisted);
        if let Some(preferred) = preferred.filter(|sizes| sizes.0[0] != 0) {
            launch.set(cuda::CLUSTER_DIMENSION, preferred);
            // SAFETY: as above.
            if let Ok(made) = unsafe { self.made(&launch) } {
                self.written.launch(&mut self.log, &made, unlisted);
            }
        }
    }

    /// The stream that a handle names in this call, unless it is being captured into a graph.
    pub fn running(&self, handle: Handle) -> Option<Name> {
        let (context, mut capture) = (self.context, 0);
        let default = if self.is_per_thread { PER_THREAD } else { LEGACY };
        let handle = if handle == 0 { default } else { handle };
        let name = match handle {
            LEGACY => return Some(Name::Legacy { context }),
            PER_THREAD => Name::PerThread { context, thread: std::thread::current().id() },
            _ => Name::Created(handle),
        };
        // SAFETY: the driver has just accepted the handle.
        unsafe { (self.driver.is_capturing)(handle, &mut capture) };
        (capture == 0).then_some(name)
    }

    pub fn forget_addresses(&mut self) {
        self.exact = Seen::default();
    }

    /// # Safety
    /// The driver has just accepted the launch.
    unsafe fn made(&mut self, launch: &Launch) -> Result<Arc<Made>, &'static str> {
        // SAFETY: the function is live.
        let kernel = unsafe { self.kernel(launch.function) }
            .ok_or("the driver would not describe a kernel")?;
        // SAFETY: there is a value for each parameter.
        let values = unsafe { values(launch.values, &kernel.parameters) }
            .ok_or("a launch passed its arguments in an unknown way")?;
        let Shape { grid, block, shared } = launch.shape;
        let cluster = if launch.cluster[0] == 0 { kernel.cluster } else { launch.cluster };
        let numbers = [[kernel.number, shared, launch.cooperative.into()], grid, block, cluster];
        let varying = self.varying.entry(numbers).or_default();
        let mut key = Vec::with_capacity(256 + kernel.parameters.last().map_or(0, |last| last.end));
        key.extend(numbers.as_flattened().iter().flat_map(|number| number.to_le_bytes()));
        for (index, value) in values.iter().enumerate() {
            let start = key.len();
            key.extend_from_slice(value);
            for (_, bytes) in varying.endless.iter().filter(|(of, _)| *of == index) {
                key[start..][bytes.clone()].fill(0);
            }
        }
        // A launch with a zero there must not stand for one with any value.
        key.extend(varying.endless.len().to_le_bytes());
        if let Some(made) = self.exact.get(&key) {
            return Ok(made.clone());
        }
        let (mut arguments, allocations) = self.arguments(&values);
        let varying = self.varying.entry(numbers).or_default();
        // The value that passes the limit is still written, so `record` counts past it too.
        varying.blank(&mut arguments);
        varying.count(&arguments, self.value_limit);
        let numbers: Vec<_> = numbers.as_flattened().iter().map(u32::to_string).collect();
        self.made += 1;
        let made = Arc::new(Made {
            number: self.made,
            kernel: kernel.number,
            sizes: numbers.join(" "),
            arguments,
            allocations,
            boxes: self.boxes(&values),
            logged: 0.into(),
        });
        self.exact.insert(key, made.clone());
        Ok(made)
    }

    pub fn encoded(&mut self, map: [u8; MAP_BYTES], extents: &[u32], element: u32) {
        if self.maps.len() * MAP_BYTES > REMEMBERED_BYTES {
            self.maps.clear();
        }
        self.maps.insert(map, (extents.to_vec(), element));
    }

    /// The boxes of the tensor maps in some arguments. A map is aligned to 64 bytes.
    fn boxes(&self, values: &[&[u8]]) -> String {
        let mut boxes = Vec::new();
        for (parameter, value) in (0..).zip(values) {
            for (at, bytes) in (0..).zip(value.windows(MAP_BYTES)).step_by(64) {
                if let Some((extents, element)) = self.maps.get(bytes).cloned() {
                    boxes.push(TensorBox { parameter, at, extents, element }.to_string());
                }
            }
        }
        boxes.join(" ")
    }

    /// Notes memory that a graph will allocate, which the driver does not know yet.
    pub fn promised(&mut self, addresses: Range<u64>) {
        if !addresses.is_empty() && self.driver.allocation(addresses.start).is_none() {
            self.promised.retain(|old| old.end <= addresses.start || old.start >= addresses.end);
            self.promised.push(addresses);
        }
    }

    pub fn allocation(&self, address: u64) -> Option<Range<u64>> {
        let promised = || self.promised.iter().find(|range| range.contains(&address));
        self.driver.allocation(address).or_else(|| promised().cloned())
    }

    /// Some arguments as [`Made`] has them, and the allocations that they point into.
    fn arguments(&self, values: &[&[u8]]) -> (Vec<Argument>, Vec<Range<u64>>) {
        let mut allocations = Vec::new();
        let argument = |value: &&[u8]| {
            let mut bytes: Vec<_> = value.iter().copied().map(Some).collect();
            let mut pointers = Vec::new();
            for (index, word) in value.as_chunks::<POINTER>().0.iter().enumerate() {
                let (at, address) = (index * POINTER, u64::from_le_bytes(*word));
                if !ADDRESSES.contains(&address) {
                    continue;
                }
                if let Some(whole) = self.allocation(address) {
                    pointers.push(Pointer { at, allocation: allocations.len(), offset: address });
                    allocations.push(whole);
                } else if !cuda::is_mapped(address) {
                    continue;
                }
                bytes[at..at + POINTER].fill(None);
            }
            Argument { bytes, pointers }
        };
        (values.iter().map(argument).collect(), allocations)
    }

    /// Launches take a `CUfunction` or a `CUkernel`, and the driver tells which it is.
    unsafe fn kernel(&mut self, handle: Handle) -> Option<Arc<Kernel>> {
        const BINARY_VERSION: u32 = 6;
        const REQUIRED_CLUSTER: [u32; 3] = [11, 12, 13];
        if let Some(kernel) = self.kernels.get(&handle) {
            return Some(kernel.clone());
        }
        let driver = &self.driver;
        // SAFETY: the handle is live, and each call gets room for what it writes.
        let (symbol, parameters, architecture, cluster) = unsafe {
            let (mut name, mut device) = (std::ptr::null(), 0);
            let is_function = (driver.function_name)(&mut name, handle) == 0;
            if !is_function && (driver.kernel_name)(&mut name, handle) != 0 {
                return None;
            }
            let ask = if is_function { driver.function_parameter } else { driver.kernel_parameter };
            let parameters = (0..).map_while(|index| {
                let (mut offset, mut size) = (0, 0);
                (ask(handle, index, &mut offset, &mut size) == 0).then_some(offset..offset + size)
            });
            (driver.current_device)(&mut device);
            let attribute = |id| {
                let mut value = 0;
                if is_function {
                    (driver.function_attribute)(&mut value, id, handle);
                } else {
                    (driver.kernel_attribute)(&mut value, id, handle, device);
                }
                value as u32
            };
            let symbol = CStr::from_ptr(name).to_string_lossy();
            let parameters: Vec<_> = parameters.collect();
            (symbol, parameters, attribute(BINARY_VERSION), REQUIRED_CLUSTER.map(attribute))
        };
        let sizes: Vec<_> = parameters.iter().map(|range| range.len().to_string()).collect();
        let image = self.images.get(&handle).map(usize::to_string).unwrap_or_default();
        self.log.write(&["kernel", &symbol, &architecture.to_string(), &sizes.join(" "), &image]);
        let kernel = Arc::new(Kernel { number: self.described, parameters, cluster });
        self.described += 1;
        self.kernels.insert(handle, kernel.clone());
        Some(kernel)
    }
}

/// The bytes of each argument, which come one by one or packed in a buffer.
unsafe fn values<'a>(values: Values, parameters: &[Range<usize>]) -> Option<Vec<&'a [u8]>> {
    const END: usize = 0;
    const BUFFER: usize = 1;
    const BUFFER_SIZE: usize = 2;
    // SAFETY: `each` has a pointer for each parameter, or else `extra` has pairs up to `END`.
    unsafe {
        if !values.each.is_null() || parameters.is_empty() {
            let value = |(index, range): (usize, &Range<usize>)| {
                std::slice::from_raw_parts(*values.each.add(index), range.len())
            };
            return Some(parameters.iter().enumerate().map(value).collect());
        }
        let (mut option, mut buffer, mut size) = (values.extra, None, None);
        while *option.as_ref()? != END {
            match *option {
                BUFFER => buffer = Some(*option.add(1) as *const u8),
                BUFFER_SIZE => size = Some(*(*option.add(1) as *const usize)),
                _ => {}
            }
            option = option.add(2);
        }
        let buffer = std::slice::from_raw_parts(buffer?, size?);
        parameters.iter().map(|range| buffer.get(range.clone())).collect()
    }
}
