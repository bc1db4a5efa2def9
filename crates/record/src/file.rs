//! A recording as a TOML file.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use report::{Diagnostic, Source};
use serde::Deserialize;
use toml::Spanned;

use crate::{Kernel, Launch, Overlap, Recording, TensorBox, Unlisted, arguments, read_versioned};

/// Version 2 adds `boxes`, `extents`, `unlisted` and overlaps.
const VERSION: u32 = 2;
/// CUDA's limit on the size of all of a kernel's parameters.
const PARAMETER_BYTES: usize = 32_764;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    kernel: Vec<StoredKernel>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredKernel {
    symbol: Spanned<String>,
    architecture: Option<String>,
    parameters: Spanned<Vec<u16>>,
    ptx: Option<PathBuf>,
    launches: Vec<Spanned<StoredLaunch>>,
    #[serde(default)]
    overlap: Vec<StoredOverlap>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredOverlap {
    launch: Spanned<StoredLaunch>,
    #[serde(default)]
    dependent: bool,
    symbol: Spanned<String>,
    parameters: Spanned<Vec<u16>>,
    ptx: Option<PathBuf>,
    earlier: Spanned<StoredLaunch>,
}

type Sizes = Spanned<Vec<NonZeroU32>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredLaunch {
    grid: Sizes,
    block: Sizes,
    cluster: Option<Sizes>,
    #[serde(default)]
    shared: u32,
    #[serde(default)]
    cooperative: bool,
    arguments: Spanned<String>,
    boxes: Option<Spanned<String>>,
    extents: Option<Spanned<String>>,
    unlisted: Option<Spanned<String>>,
}

impl Recording {
    /// The file that `record` writes unless it is told otherwise.
    pub const FILE: &str = "warpcheck-launches.toml";

    /// Reads a recording of any released version. The spans in it are offsets into `source`.
    pub fn parse(source: &Source) -> Result<Recording, Diagnostic> {
        let stored: Stored = read_versioned(source, VERSION, "recordings")?;
        let kernels = stored.kernel.into_iter().map(|kernel| kernel.read(source));
        Ok(Recording { kernels: kernels.collect::<Result<_, _>>()? })
    }
}

/// A kernel with no launches.
fn read_kernel(
    source: &Source,
    symbol: &Spanned<String>,
    sizes: &Spanned<Vec<u16>>,
    ptx: &Option<PathBuf>,
) -> Result<Kernel, Diagnostic> {
    let parameters: Vec<usize> = sizes.get_ref().iter().map(|&size| size.into()).collect();
    if parameters.iter().sum::<usize>() > PARAMETER_BYTES {
        let message = format!("a kernel's parameters have at most {PARAMETER_BYTES} bytes");
        return Err(source.error(sizes.span(), message));
    }
    Ok(Kernel {
        span: symbol.span(),
        parameters_span: sizes.span(),
        symbol: symbol.get_ref().clone(),
        parameters,
        ptx: ptx.clone(),
        ..Kernel::default()
    })
}

/// What an optional text says, or else the default.
fn read_text<T: Default, E: Into<String>>(
    source: &Source,
    text: &Option<Spanned<String>>,
    read: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Diagnostic> {
    let Some(text) = text else { return Ok(T::default()) };
    read(text.get_ref()).map_err(|message| source.error(text.span(), message.into()))
}

fn read_launch<'s>(
    source: &Source,
    spanned: &'s Spanned<StoredLaunch>,
    kernel: &Kernel,
    names: &mut Vec<&'s str>,
) -> Result<Launch, Diagnostic> {
    let sizes = |sizes: &Sizes| match sizes.get_ref() {
        given if (1..=3).contains(&given.len()) => {
            Ok([0, 1, 2].map(|axis| given.get(axis).map_or(1, |size| size.get())))
        }
        _ => Err(source.error(sizes.span(), "expected one to three sizes")),
    };
    let launch = spanned.get_ref();
    Ok(Launch {
        grid: sizes(&launch.grid)?,
        block: sizes(&launch.block)?,
        cluster: launch.cluster.as_ref().map(sizes).transpose()?,
        shared: launch.shared,
        cooperative: launch.cooperative,
        arguments: arguments::read(launch.arguments.get_ref(), &kernel.parameters, names)
            .map_err(|message| source.error(launch.arguments.span(), message))?,
        boxes: read_text(source, &launch.boxes, |text| {
            text.split_whitespace().map(str::parse::<TensorBox>).collect()
        })?,
        extents: read_text(source, &launch.extents, |text| arguments::read_extents(text, names))?,
        unlisted: read_text(source, &launch.unlisted, str::parse)?,
        span: spanned.span(),
    })
}

impl StoredKernel {
    fn read(self, source: &Source) -> Result<Kernel, Diagnostic> {
        let own = read_kernel(source, &self.symbol, &self.parameters, &self.ptx)?;
        let launch = |launch| read_launch(source, launch, &own, &mut Vec::new());
        let overlap = |stored: &StoredOverlap| {
            let kernel = read_kernel(source, &stored.symbol, &stored.parameters, &stored.ptx)?;
            let mut names = Vec::new();
            let later = read_launch(source, &stored.launch, &own, &mut names)?;
            let earlier = read_launch(source, &stored.earlier, &kernel, &mut names)?;
            Ok(Overlap { later, earlier, kernel, is_dependent: stored.dependent })
        };
        Ok(Kernel {
            launches: self.launches.iter().map(launch).collect::<Result<_, _>>()?,
            overlaps: self.overlap.iter().map(overlap).collect::<Result<_, Diagnostic>>()?,
            architecture: self.architecture,
            ..own
        })
    }
}

fn write_signature(f: &mut fmt::Formatter<'_>, kernel: &Kernel) -> fmt::Result {
    writeln!(f, "symbol = {}", toml::Value::from(&*kernel.symbol))?;
    if let Some(architecture) = &kernel.architecture {
        writeln!(f, "architecture = {}", toml::Value::from(&**architecture))?;
    }
    writeln!(f, "parameters = {:?}", kernel.parameters)?;
    let mut ptx = kernel.ptx.iter();
    ptx.try_for_each(|ptx| writeln!(f, "ptx = {}", toml::Value::from(&*ptx.to_string_lossy())))
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Kernel launches, written by `warpcheck record` for `warpcheck verify`.")?;
        // A file that needs nothing new stays readable for earlier releases.
        let mut launches = self.kernels.iter().flat_map(|kernel| &kernel.launches);
        let is_plain = launches.all(|launch| {
            launch.boxes.is_empty()
                && launch.extents.is_empty()
                && launch.unlisted == Unlisted::Nothing
        }) && self.kernels.iter().all(|kernel| kernel.overlaps.is_empty());
        writeln!(f, "version = {}", if is_plain { 1 } else { VERSION })?;
        for kernel in &self.kernels {
            let name = kernel.name();
            writeln!(f)?;
            if name != kernel.symbol {
                writeln!(f, "# {}", name.escape_debug())?;
            }
            writeln!(f, "[[kernel]]")?;
            write_signature(f, kernel)?;
            writeln!(f, "launches = [")?;
            for launch in &kernel.launches {
                writeln!(f, "  {launch},")?;
            }
            writeln!(f, "]")?;
            for overlap in &kernel.overlaps {
                writeln!(f, "\n[[kernel.overlap]]\nlaunch = {}", overlap.later)?;
                if overlap.is_dependent {
                    writeln!(f, "dependent = true")?;
                }
                write_signature(f, &overlap.kernel)?;
                writeln!(f, "earlier = {}", overlap.earlier)?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn used(sizes: &[u32; 3]) -> &[u32] {
            &sizes[..=sizes.iter().rposition(|&size| size != 1).unwrap_or(0)]
        }
        write!(f, "{{ grid = {:?}, block = {:?}", used(&self.grid), used(&self.block))?;
        if let Some(cluster) = &self.cluster {
            write!(f, ", cluster = {:?}", used(cluster))?;
        }
        if self.shared > 0 {
            write!(f, ", shared = {}", self.shared)?;
        }
        if self.cooperative {
            write!(f, ", cooperative = true")?;
        }
        if !self.boxes.is_empty() {
            let boxes: Vec<String> = self.boxes.iter().map(TensorBox::to_string).collect();
            write!(f, ", boxes = \"{}\"", boxes.join(" "))?;
        }
        write!(f, ", arguments = \"{}\"", arguments::write(&self.arguments))?;
        let (mut extents, pointers) =
            (self.extents.clone(), self.arguments.iter().flat_map(|it| &it.pointers));
        extents.retain(|&number, _| pointers.clone().any(|pointer| pointer.allocation == number));
        if !extents.is_empty() {
            write!(f, ", extents = \"{}\"", arguments::write_extents(&extents))?;
        }
        if self.unlisted != Unlisted::Nothing {
            write!(f, ", unlisted = \"{}\"", self.unlisted)?;
        }
        write!(f, " }}")
    }
}
