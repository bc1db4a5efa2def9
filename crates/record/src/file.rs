//! A recording as a TOML file.

use std::fmt;
use std::num::NonZeroU32;
use std::path::PathBuf;

use report::{Diagnostic, Source};
use serde::Deserialize;
use toml::Spanned;

use crate::{Kernel, Launch, Recording, TensorBox, arguments, read_versioned};

/// Version 2 adds `boxes`.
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

impl StoredKernel {
    fn read(self, source: &Source) -> Result<Kernel, Diagnostic> {
        let parameters: Vec<_> = self.parameters.get_ref().iter().map(|&n| n.into()).collect();
        if parameters.iter().sum::<usize>() > PARAMETER_BYTES {
            let message = format!("a kernel's parameters have at most {PARAMETER_BYTES} bytes");
            return Err(source.error(self.parameters.span(), message));
        }
        let sizes = |sizes: &Sizes| match sizes.get_ref() {
            given if (1..=3).contains(&given.len()) => {
                Ok([0, 1, 2].map(|axis| given.get(axis).map_or(1, |size| size.get())))
            }
            _ => Err(source.error(sizes.span(), "expected one to three sizes")),
        };
        let boxes = |text: &Spanned<String>| {
            let boxes: Result<Vec<TensorBox>, String> =
                text.get_ref().split_whitespace().map(str::parse).collect();
            boxes.map_err(|message| source.error(text.span(), message))
        };
        let launches = self.launches.iter().map(|spanned| {
            let launch = spanned.get_ref();
            Ok(Launch {
                grid: sizes(&launch.grid)?,
                block: sizes(&launch.block)?,
                cluster: launch.cluster.as_ref().map(sizes).transpose()?,
                shared: launch.shared,
                cooperative: launch.cooperative,
                arguments: arguments::read(launch.arguments.get_ref(), &parameters)
                    .map_err(|message| source.error(launch.arguments.span(), message))?,
                boxes: launch.boxes.as_ref().map(boxes).transpose()?.unwrap_or_default(),
                span: spanned.span(),
            })
        });
        Ok(Kernel {
            launches: launches.collect::<Result<_, Diagnostic>>()?,
            span: self.symbol.span(),
            parameters_span: self.parameters.span(),
            symbol: self.symbol.into_inner(),
            architecture: self.architecture,
            parameters,
            ptx: self.ptx,
        })
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Kernel launches, written by `warpcheck record` for `warpcheck verify`.")?;
        // A file that needs nothing new stays readable for earlier releases.
        let mut launches = self.kernels.iter().flat_map(|kernel| &kernel.launches);
        let is_plain = launches.all(|launch| launch.boxes.is_empty());
        writeln!(f, "version = {}", if is_plain { 1 } else { VERSION })?;
        for kernel in &self.kernels {
            let name = kernel.name();
            writeln!(f)?;
            if name != kernel.symbol {
                writeln!(f, "# {}", name.escape_debug())?;
            }
            writeln!(f, "[[kernel]]\nsymbol = {}", toml::Value::from(&*kernel.symbol))?;
            if let Some(architecture) = &kernel.architecture {
                writeln!(f, "architecture = {}", toml::Value::from(&**architecture))?;
            }
            writeln!(f, "parameters = {:?}", kernel.parameters)?;
            if let Some(ptx) = &kernel.ptx {
                writeln!(f, "ptx = {}", toml::Value::from(&*ptx.to_string_lossy()))?;
            }
            writeln!(f, "launches = [")?;
            for launch in &kernel.launches {
                writeln!(f, "  {launch},")?;
            }
            writeln!(f, "]")?;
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
        write!(f, ", arguments = \"{}\" }}", arguments::write(&self.arguments))
    }
}
