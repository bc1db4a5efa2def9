//! CUDA's runtime and driver: launches, allocations, tensor maps and the card's properties.

use kernel::{Binary, Location};
use record::{ELEMENT_BYTES, MAP_BYTES};

use super::Machine;
use super::streams::Queue;
use crate::launch::{BOX_AT, Launch, Shape};
use crate::library;
use crate::memory::{Contents, Path, Piece};
use crate::module::Site;
use crate::program::Name;
use crate::value::{Node, Provenance, Unknown, Value};

/// A kernel's parameters take at most so many bytes.
const PARAMETER_BYTES: i64 = 32764;
const MOST_PARAMETERS: i64 = 4096;
/// `sizeof(cudaLaunchAttribute)`.
const ATTRIBUTE_BYTES: i64 = 72;
/// The numbers of the attributes that give a cluster's size, and that allow a dependent launch.
const CLUSTER: u64 = 4;
const DEPENDENT: u64 = 6;
/// Where a `cudaLaunchConfig_t` has its stream.
const STREAM_AT: i64 = 32;

impl Machine<'_, '_> {
    /// An object of the runtime's own.
    fn internal(&mut self, number: u32) -> Value {
        self.values.intern(Node::Object(u32::MAX - number), 64)
    }

    /// The address of `cuTensorMapEncodeTiled`, for programs that ask the driver for it.
    pub(super) fn encoder(&mut self) -> Value {
        self.internal(0)
    }

    /// Whether sizes have been pushed for a launch that is yet to come.
    pub(super) fn is_launching(&mut self, path: &Path) -> bool {
        path.memory.contains_key(&self.internal(1))
    }

    pub(super) fn property(&mut self, name: &str) -> Value {
        let range = library::PROPERTIES
            .iter()
            .find(|property| property.0 == name)
            .map(|property| property.2);
        let run = self.pure(
            name,
            Vec::new(),
            if range.is_some() { Provenance::Free } else { Provenance::Opaque },
            range,
        );
        self.names.insert(run, name.to_owned());
        run
    }

    fn give(&mut self, path: &mut Path, address: Value, name: &str, range: (i64, i64)) {
        let run = self.values.unknown(Provenance::Opaque, Some(range));
        self.names.insert(run, name.to_owned());
        self.write(path, address, &[Piece { at: 0, bytes: 4, value: run }]);
    }

    /// The result of one of CUDA's functions, if it matters to launches.
    pub(super) fn cuda(
        &mut self,
        name: &str,
        site: &Site,
        args: &[Value],
        path: &mut Path,
    ) -> Option<Contents> {
        let (name, is_per_thread) = library::plain_name(name);
        let pushed = self.internal(1);
        match (name, args) {
            ("__cudaPushCallConfiguration", &[grid, depth, block, height, shared, stream]) => {
                let words = [grid, depth, block, height, shared, stream];
                for (at, word) in [0, 8, 12, 20, 24, STREAM_AT].into_iter().zip(words) {
                    let address = self.values.add(pushed, at);
                    self.store(path, address, word);
                }
                return Some(Contents::new(self.values.intern(Node::Zeros, 0)));
            }
            ("__cudaPopCallConfiguration", _) => {
                return Some(Contents::new(self.values.intern(Node::Zeros, 0)));
            }
            ("__cudaGetKernel", _) => {}
            // The stub that nvcc writes for a kernel passes on what was pushed.
            ("__cudaLaunchKernel" | "cudaLaunchKernel", &[_, _, _, _, _, arguments, ..])
                if let Some(kernel) = self.running_stub() =>
            {
                let shape =
                    path.memory.contains_key(&pushed).then(|| self.shape(path, pushed, 24, 8));
                let stream = self.load_at(path, pushed, STREAM_AT, 8);
                let queue = self.queue(stream, is_per_thread);
                path.memory.remove(&pushed);
                let launch = self.record(site, kernel, shape, arguments, queue, path);
                self.enqueue(vec![(Vec::new(), launch)], queue, path);
                self.run_kernel(path);
            }
            (
                "cudaLaunchKernel" | "cudaLaunchCooperativeKernel",
                &[kernel, grid, depth, block, height, arguments, shared, stream],
            ) => {
                let [grid, block] = [(grid, depth), (block, height)].map(|(pair, last)| {
                    [self.values.word(pair, 0, 4), self.values.word(pair, 4, 4), last]
                });
                let shape = Shape { grid, block, shared, cluster: None };
                let queue = self.queue(stream, is_per_thread);
                self.launch_pointer(site, kernel, shape, arguments, queue, path);
            }
            ("cudaLaunchKernelExC", &[configuration, kernel, arguments]) => {
                let [zero, one] = [0, 1].map(|bits| self.values.constant(bits, 32));
                let cluster = self.attribute(path, configuration, CLUSTER, [one; 3]);
                let shape = Shape {
                    cluster: (cluster != [one; 3]).then_some(cluster),
                    ..self.shape(path, configuration, 24, 8)
                };
                let [allowed] = self.attribute(path, configuration, DEPENDENT, [zero]);
                let is_serial = self.values.compare(kernel::Compare::Equal, allowed, zero);
                let stream = self.load_at(path, configuration, STREAM_AT, 8);
                let is_dependent = self.values.not(is_serial);
                let queue = Queue { is_dependent, ..self.queue(stream, is_per_thread) };
                self.launch_pointer(site, kernel, shape, arguments, queue, path);
            }
            ("cudaGraphAddKernelNode", &[.., node])
            | ("cudaGraphKernelNodeSetParams" | "cudaGraphExecKernelNodeSetParams", &[.., node]) => {
                let [kernel, arguments] = [0, 40].map(|at| self.load_at(path, node, at, 8));
                let sizes = self.values.add(node, 8);
                let shape = self.shape(path, sizes, 24, 4);
                // A graph's edges are not followed.
                let stream = self.values.lost(64);
                let queue = self.queue(stream, false);
                self.launch_pointer(site, kernel, shape, arguments, queue, path);
            }
            (
                "cudaMalloc" | "cudaMallocManaged" | "cudaMallocAsync" | "cudaMallocHost"
                | "cudaHostAlloc" | "cuMemAlloc",
                &[to, bytes, ..],
            ) => self.allocate_for_kernels(path, to, bytes),
            ("cudaMallocPitch", &[to, pitch, width, height]) => {
                // Every card pads a row to a multiple of 512 bytes.
                let (padded, unit) = (self.values.add(width, 511), self.values.constant(512, 64));
                let units = self.values.binary(Binary::Div(kernel::Sign::Unsigned), padded, unit);
                let row = self.values.binary(Binary::Mul, units, unit);
                let bytes = self.values.binary(Binary::Mul, row, height);
                self.store(path, pitch, row);
                self.allocate_for_kernels(path, to, bytes);
            }
            ("cudaMemcpy" | "cudaMemcpyAsync", &[to, from, _, kind, ..]) => {
                let kind = self.values.bits(kind);
                for (pointer, on_host) in [(to, [0, 2]), (from, [0, 1])] {
                    if kind.is_none_or(|kind| !on_host.contains(&kind)) {
                        self.expose(pointer);
                    }
                }
                self.copy(path, args);
            }
            ("cudaMemset" | "cudaMemsetAsync", &[to, ..]) => {
                self.expose(to);
                self.fill(path, args);
            }
            (
                "cudaMemcpyToSymbol" | "cudaMemcpyToSymbolAsync",
                &[symbol, from, bytes, offset, ..],
            ) => {
                let to = self.values.binary(Binary::Add, symbol, offset);
                self.copy(path, &[to, from, bytes]);
            }
            ("cudaGetSymbolAddress", &[to, symbol]) => {
                self.expose(symbol);
                self.store(path, to, symbol);
            }
            ("cudaDeviceGetAttribute" | "cuDeviceGetAttribute", &[to, attribute, _]) => {
                let known = library::PROPERTIES
                    .iter()
                    .find(|property| Some(property.1) == self.values.bits(attribute))?;
                let value = self.property(known.0);
                self.write(path, to, &[Piece { at: 0, bytes: 4, value }]);
            }
            (
                "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
                | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
                &[to, ..],
            ) => self.give(path, to, "blocksPerMultiprocessor", (0, 32)),
            (_, &[first, second, ..])
                if name.starts_with("_ZL34cudaOccupancyMaxPotentialBlockSize") =>
            {
                self.give(path, first, "minGridSize", (1, 1 << 15));
                let warps = self.values.unknown(Provenance::Opaque, Some((1, 32)));
                self.names.insert(warps, "warps".to_owned());
                let (warps, warp) = (self.values.word(warps, 0, 4), self.values.constant(32, 32));
                let mut size = self.values.exact(Binary::Mul, warps, warp);
                if let Some(&limit) =
                    args.last().filter(|&&limit| self.values.bits(limit) != Some(0))
                {
                    size = self.values.binary(Binary::Min(kernel::Sign::Unsigned), size, limit);
                }
                self.store(path, second, size);
            }
            (
                "cuTensorMapEncodeTiled",
                &[map, ty, rank, tensor, _, _, extents, steps, interleave, ..],
            ) => {
                let element = self.values.bits(ty).and_then(|ty| ELEMENT_BYTES.get(ty as usize))?;
                let [extents, steps] =
                    [extents, steps].map(|list| self.constants(path, list, rank));
                // A box that skips or interleaves elements has another size in shared memory.
                (self.values.bits(interleave)? == 0 && steps?.iter().all(|&step| step == 1))
                    .then_some(())?;
                let unknown = Unknown {
                    tensor_box: Some((*element, extents?)),
                    ..Unknown::new(Provenance::Opaque, None)
                };
                // Boxes of one shape are alike to a proof, so they are one value.
                let shape = self.values.intern(Node::Unknown(unknown.into(), 0), 0);
                let rest = Piece { at: BOX_AT, bytes: MAP_BYTES as i64 - BOX_AT, value: shape };
                let flags =
                    Piece { at: 8, bytes: BOX_AT - 8, value: self.anything(Provenance::Opaque) };
                self.write(path, map, &[Piece { at: 0, bytes: 8, value: tensor }, flags, rest]);
            }
            (
                "cudaGetDriverEntryPoint" | "cudaGetDriverEntryPointByVersion" | "cuGetProcAddress",
                &[text, to, .., status],
            ) => {
                let Node::Symbol(module, index) = self.values[text] else { return None };
                (self.program.symbol((module, index)).text.as_deref()? == "cuTensorMapEncodeTiled")
                    .then_some(())?;
                let encoder = self.encoder();
                self.store(path, to, encoder);
                // Every driver that runs CUDA 12 has it.
                let success = self.values.constant(0, 32);
                self.store(path, status, success);
                return Some(Contents::new(self.values.intern(Node::Zeros, 0)));
            }
            // These only ask about a kernel or tune it.
            (
                "cudaFuncSetAttribute"
                | "cudaFuncSetCacheConfig"
                | "cudaFuncSetSharedMemConfig"
                | "cudaFree"
                | "cudaFreeHost",
                _,
            ) => {}
            (
                "cudaFuncGetAttributes"
                | "cudaOccupancyMaxActiveClusters"
                | "cudaOccupancyMaxPotentialClusterSize",
                &[to, ..],
            )
            | (
                "cudaOccupancyAvailableDynamicSMemPerBlock"
                | "cudaMemcpyFromSymbol"
                | "cudaMemcpyFromSymbolAsync",
                &[to, ..],
            ) => self.overwrite(path, to, Provenance::Opaque),
            _ => return None,
        }
        Some(Contents::new(self.values.unknown(Provenance::Free, None)))
    }

    /// The numbers of a list with one for each of a tensor's axes, if they are constant.
    fn constants(&mut self, path: &Path, list: Value, rank: Value) -> Option<Vec<u32>> {
        let count = self.values.bits(rank).filter(|rank| (1..=5).contains(rank))?;
        let number = |at: i64| {
            let word = self.load_at(path, list, 4 * at, 4);
            Some(self.values.bits(word)? as u32)
        };
        (0..count as i64).map(number).collect()
    }

    fn allocate_for_kernels(&mut self, path: &mut Path, to: Value, bytes: Value) {
        let anything = self.values.lost(0);
        let object = self.allocate(anything);
        self.objects.sizes.insert(object, bytes);
        self.expose(object);
        self.store(path, to, object);
    }

    /// The kernel whose stub is running.
    fn running_stub(&self) -> Option<Name> {
        self.stack
            .iter()
            .rev()
            .map(|frame| frame.0)
            .find(|&name| self.program.symbol(name).device.is_some())
    }

    /// Two `dim3`s, and the dynamic shared bytes at an offset.
    fn shape(&mut self, path: &Path, sizes: Value, at: i64, bytes: u8) -> Shape {
        let [grid, block] =
            [0, 12].map(|start| [0, 4, 8].map(|at| self.load_at(path, sizes, start + at, 4)));
        Shape { grid, block, shared: self.load_at(path, sizes, at, bytes), cluster: None }
    }

    /// The first words of an attribute of a `cudaLaunchConfig_t`, or else their defaults.
    fn attribute<const N: usize>(
        &mut self,
        path: &Path,
        configuration: Value,
        number: u64,
        mut words: [Value; N],
    ) -> [Value; N] {
        let (list, count) =
            (self.load_at(path, configuration, 40, 8), self.load_at(path, configuration, 48, 4));
        let wanted = self.values.constant(number, 32);
        for index in 0..self.values.bits(count).unwrap_or(8).min(64) {
            let (start, position) =
                (index as i64 * ATTRIBUTE_BYTES, self.values.constant(index, 32));
            let kind = self.load_at(path, list, start, 4);
            let tests = [
                self.values.compare(kernel::Compare::Less(kernel::Sign::Unsigned), position, count),
                self.values.compare(kernel::Compare::Equal, kind, wanted),
            ];
            let applies = self.values.all(&tests);
            for (word, at) in words.iter_mut().zip((8..).step_by(4)) {
                let given = self.load_at(path, list, start + at, 4);
                *word = self.values.select(applies, given, *word);
            }
        }
        words
    }

    fn launch_pointer(
        &mut self,
        site: &Site,
        pointer: Value,
        shape: Shape,
        arguments: Value,
        queue: Queue,
        path: &mut Path,
    ) {
        let (mut before, mut launches) = (path.clone(), Vec::new());
        for (tests, target) in self.alternatives(pointer, &path.conditions) {
            match self.values[target] {
                Node::Symbol(module, index)
                    if self.program.symbol((module, index)).device.is_some() =>
                {
                    before.conditions = [&path.conditions[..], &tests].concat();
                    let launch =
                        self.record(site, (module, index), Some(shape), arguments, queue, &before);
                    launches.push((tests, launch));
                }
                _ => {
                    self.escape(target);
                    self.indirect = self
                        .stack
                        .last()
                        .and_then(|frame| frame.1.clone())
                        .or(site.location.clone())
                        .or(Some(Location::default()));
                }
            }
        }
        self.enqueue(launches, queue, path);
        self.run_kernel(path);
    }

    /// Notes that kernels can write what a pointer points into.
    fn expose(&mut self, pointer: Value) {
        let targets = self.targets(pointer, 0);
        self.objects.exposed.extend(targets.into_iter().flatten());
    }

    /// A kernel may write all that is exposed, but tensor maps keep their boxes.
    pub(super) fn run_kernel(&mut self, path: &mut Path) {
        let mut bases: Vec<Value> = self.objects.exposed.iter().copied().collect();
        bases.retain(|&base| self.objects.is_known(base));
        for base in bases {
            match self.values[base] {
                Node::Symbol(..) => self.clobber(path, base, Provenance::Lost),
                _ => self.clobber_allocation(path, base),
            }
        }
    }

    pub(super) fn clobber_allocation(&mut self, path: &mut Path, base: Value) {
        let mut pieces = self.contents(path, base).pieces.clone();
        pieces.iter().for_each(|piece| self.escape(piece.value));
        pieces.retain(|piece| {
            self.values.origin(piece.value).is_some_and(|origin| origin.tensor_box.is_some())
        });
        path.memory.insert(base, Contents { pieces, rest: self.values.lost(0) }.into());
    }

    /// The line to show for a launch: in the innermost function that names the kernel.
    fn line(&self, site: &Site, kernel: Name) -> Option<Location> {
        let lines =
            self.stack.iter().skip(1).map(|frame| frame.1.as_ref()).chain([site.location.as_ref()]);
        let is_stub = |name: Name| {
            name == kernel || self.program.symbol(name).name.contains("__device_stub_")
        };
        let mut frames: Vec<_> = self
            .stack
            .iter()
            .map(|frame| frame.0)
            .zip(lines)
            .take_while(|frame| !is_stub(frame.0))
            .collect();
        frames.reverse();
        let naming =
            frames.iter().find(|frame| self.program.references(frame.0).any(|name| name == kernel));
        naming.or(frames.first())?.1.cloned()
    }

    /// Notes a launch, and returns it with the machine's own values.
    fn record(
        &mut self,
        site: &Site,
        kernel: Name,
        shape: Option<Shape>,
        list: Value,
        queue: Queue,
        path: &Path,
    ) -> Launch {
        let mut arguments = Vec::new();
        for at in 0..MOST_PARAMETERS {
            let slot = self.values.add(list, 8 * at);
            let [pointer] = self.read(path, slot, 8)[..] else { break };
            if self.values.width(pointer.value) == 0 {
                break;
            }
            let pieces = self.read(path, pointer.value, PARAMETER_BYTES);
            arguments.push(Contents { pieces, rest: self.values.intern(Node::Uninitialised, 0) });
        }
        let mut variables = Vec::new();
        for (&base, contents) in &path.memory {
            if let Node::Symbol(module, index) = self.values[base]
                && module == kernel.0
            {
                variables.extend(
                    self.program
                        .symbol((module, index))
                        .device
                        .clone()
                        .map(|name| (name, (**contents).clone())),
                );
            }
        }
        variables.sort_by(|a, b| a.0.cmp(&b.0));
        let words: Vec<Value> = arguments.iter().flat_map(Contents::values).collect();
        for &word in words.iter().filter(|&&word| self.values.width(word) == 64).collect::<Vec<_>>()
        {
            self.expose(word);
        }
        let mut allocations = Vec::new();
        for base in self.values.closure(words) {
            let Some(&bytes) = self.objects.sizes.get(&base) else { continue };
            let first = self.contents(path, base).read(BOX_AT, 8, &mut self.values)[0].value;
            allocations.push((
                base,
                bytes,
                self.values.origin(first).and_then(|origin| origin.tensor_box.clone()),
            ));
        }
        let null = self.values.constant(0, 64);
        let mut conditions = path.conditions.clone();
        for &pointer in &path.followed {
            let is_null = self.values.compare(kernel::Compare::Equal, pointer, null);
            conditions.push(self.values.not(is_null));
        }
        let launch = Launch {
            module: kernel.0 as usize,
            kernel: self.program.symbol(kernel).device.clone().unwrap_or_default(),
            location: self.line(site, kernel),
            shape,
            arguments,
            variables,
            allocations,
            conditions,
            is_dependent: self.values.bits(queue.is_dependent) != Some(0),
            ..Launch::default()
        };
        self.keep(launch.clone());
        launch
    }

    pub(super) fn keep(&mut self, launch: Launch) {
        let launch = launch.detached(&mut self.values, &self.names);
        self.steps += launch.nodes.len() as u64;
        if self.seen.insert(launch.clone()) {
            self.launches.push(launch);
        }
    }
}
