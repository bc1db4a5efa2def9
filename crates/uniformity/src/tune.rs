//! Times versions of a kernel on the GPU, and checks that their outputs agree.

use std::time::Instant;

use gpu::{Buffer, Device};
use kernel::{Kernel, Kind, Origin, Space, Type};

/// The launch that the original is meant for.
#[derive(Clone, Debug)]
pub struct Workload {
    /// Blocks along each axis.
    pub grid: [u32; 3],
    /// The value of each number among the parameters, by name.
    pub arguments: Vec<(String, String)>,
    /// The size of the array behind each pointer.
    pub buffer_bytes: usize,
    /// The dynamic shared memory: all of it for CUDA, and that of each `local` pointer for OpenCL.
    pub shared_bytes: u32,
}

/// How one version did.
#[derive(Clone, Debug)]
pub struct Trial {
    /// The best time of one launch.
    pub seconds: f64,
    /// The arrays that the kernel writes, after one launch, each with whether it holds floats.
    outputs: Vec<(Vec<u32>, Option<u64>)>,
}

impl Trial {
    /// Whether the outputs have the same bits.
    pub fn is_identical_to(&self, other: &Trial) -> bool {
        self.outputs == other.outputs
    }

    /// Whether they agree up to rounding, which differs between compilers.
    pub fn is_close_to(&self, other: &Trial) -> bool {
        let close = |a: f64, b: f64| {
            (a - b).abs() <= 1e-3 * a.abs().max(b.abs()).max(1.0) || a.is_nan() && b.is_nan()
        };
        self.outputs.iter().zip(&other.outputs).all(|((ours, float), (theirs, _))| {
            let double =
                |pair: &[u32]| f64::from_bits(u64::from(pair[1]) << 32 | u64::from(pair[0]));
            match float {
                Some(4) => ours.iter().zip(theirs).all(|(&a, &b)| {
                    a == b || close(f32::from_bits(a).into(), f32::from_bits(b).into())
                }),
                Some(8) => ours
                    .chunks_exact(2)
                    .zip(theirs.chunks_exact(2))
                    .all(|(a, b)| a == b || close(double(a), double(b))),
                _ => ours == theirs,
            }
        })
    }
}

/// A kernel's arguments on the card.
pub struct Bench {
    device: Device,
    symbol: String,
    grid: [u32; 3],
    shared_bytes: u32,
    parameters: Vec<Vec<u8>>,
    arrays: Vec<(Buffer, Option<Output>)>,
}

/// For an array that the kernel writes: a copy of its first contents, and the size of its floats.
type Output = (Buffer, Option<u64>);

fn float_bytes(ty: &Type) -> Option<u64> {
    match &ty.kind {
        Kind::Float => Some(ty.bytes),
        Kind::Struct(fields) => float_bytes(&fields.first()?.ty),
        _ => None,
    }
}

/// Small numbers, so that integers make safe indices and sums of floats stay exact.
fn contents(words: usize, float: Option<u64>, seed: u32) -> Vec<u32> {
    let word = |index: u32| {
        let small = (index ^ seed).wrapping_mul(0x9e37_79b1) >> 27;
        match float {
            Some(4) => (small as f32 / 4.0 - 4.0).to_bits(),
            Some(8) => {
                if index % 2 == 1 {
                    ((f64::from(small) / 4.0 - 4.0).to_bits() >> 32) as u32
                } else {
                    0
                }
            }
            _ => small,
        }
    };
    (0..words as u32).map(word).collect()
}

impl Bench {
    /// Allocates and fills the arrays, and reads the other arguments.
    pub fn new(device: &Device, kernel: &Kernel, workload: &Workload) -> Result<Bench, String> {
        let (fields, written) = (kernel.fields(), kernel.written());
        if let Some((name, _)) = workload
            .arguments
            .iter()
            .find(|(name, _)| fields.iter().all(|field| field.name != *name))
        {
            return Err(format!("`{}` has no parameter `{name}`", kernel.name));
        }
        let mut parameters: Vec<Vec<u8>> =
            kernel.parameters.iter().map(|parameter| vec![0; parameter.bytes as usize]).collect();
        let (mut arrays, mut shared_bytes) =
            (Vec::new(), if kernel.opencl { 0 } else { workload.shared_bytes });
        for (seed, field) in (0..).zip(&fields) {
            let region = kernel.regions.iter().position(|region| {
                region.origin == Origin::Argument(field.parameter, field.offset)
            });
            let given = workload
                .arguments
                .iter()
                .find(|(name, _)| *name == field.name)
                .map(|pair| pair.1.trim());
            let bits = match (region, &field.ty.kind, given) {
                (Some(region), ..) if kernel.regions[region].space == Space::Shared => {
                    shared_bytes += workload.shared_bytes;
                    Some((shared_bytes - workload.shared_bytes).into())
                }
                (Some(region), ..) => {
                    let float = float_bytes(&kernel.regions[region].ty);
                    let data = contents(workload.buffer_bytes / 4, float, seed * 977);
                    let upload = || device.upload(&data).map_err(|cause| cause.to_string());
                    let (array, fresh) = (upload()?, written[region].then(upload).transpose()?);
                    let address = array.address();
                    arrays.push((array, fresh.map(|fresh| (fresh, float))));
                    Some(address)
                }
                (_, Kind::Pointer(_), _) => Some(0),
                (_, _, None) => {
                    return Err(format!(
                        "tuning needs a value for each number: add `--arg {}=...`",
                        field.name
                    ));
                }
                (_, Kind::Float, Some(text)) if field.ty.bytes == 4 => {
                    text.parse().ok().map(|real: f32| real.to_bits().into())
                }
                (_, Kind::Float, Some(text)) => text.parse().ok().map(f64::to_bits),
                (_, _, Some(text)) => text.parse().ok().map(|whole: i128| whole as u64),
            };
            let bits = bits
                .ok_or(format!("the value of `{}` is not a number of its type", field.name))?
                .to_le_bytes();
            let slot = parameters[field.parameter as usize]
                .iter_mut()
                .skip(field.offset as usize)
                .take(field.ty.bytes as usize);
            slot.zip(bits).for_each(|(byte, given)| *byte = given);
        }
        Ok(Bench {
            device: device.clone(),
            symbol: kernel.symbol.clone(),
            grid: workload.grid,
            shared_bytes,
            parameters,
            arrays,
        })
    }

    /// Runs a cubin or PTX once for its outputs, and then again and again for its time.
    pub fn run(&self, image: &[u8], block: [u32; 3]) -> gpu::Result<Trial> {
        let kernel = self.device.load(image)?.kernel(&self.symbol)?;
        let arguments: Vec<&[u8]> = self.parameters.iter().map(Vec::as_slice).collect();
        let launch = gpu::Launch {
            grid: self.grid,
            block,
            shared_bytes: self.shared_bytes,
            cooperative: false,
        };
        let time = |launches: u32| -> gpu::Result<f64> {
            self.device.synchronize()?;
            let started = Instant::now();
            // SAFETY: the arguments follow the kernel's parameters. The user vouches for the arrays'
            // size, and a stray access faults on the card, where no Rust data lives.
            (0..launches).try_for_each(|_| unsafe { kernel.launch(launch, &arguments) })?;
            self.device.synchronize()?;
            Ok(started.elapsed().as_secs_f64() / f64::from(launches))
        };
        let outputs =
            || self.arrays.iter().filter_map(|(array, fresh)| Some((array, fresh.as_ref()?)));
        outputs()
            .try_for_each(|(array, (fresh, _))| array.copy_from(0, fresh, 0, fresh.bytes()))?;
        let first = time(1)?;
        let outputs = outputs()
            .map(|(array, (_, float))| Ok((array.read(0, array.bytes() / 4)?, *float)))
            .collect::<gpu::Result<_>>()?;
        let launches = (0.005 / first).clamp(1.0, 200.0) as u32;
        let seconds = (0..5)
            .try_fold(f64::INFINITY, |best, _| time(launches).map(|seconds| seconds.min(best)))?;
        Ok(Trial { seconds, outputs })
    }
}
