//! Reads the logs that the injected library left.

use std::fs;
use std::path::{Path, PathBuf};

use crate::jit::{PtxFinder, with_relative_paths};
use crate::save::file_name;
use crate::{Kernel, Launch, Overlap, Unlisted, arguments};

/// What a recorded run did.
#[derive(Debug, Default)]
pub struct Captured {
    /// The kernels as they came, each with its PTX if it was compiled at run time. Its `ptx` is a bare name.
    pub kernels: Vec<(Kernel, Option<String>)>,
    /// How many processes started CUDA.
    pub processes: usize,
    /// Why launches may be missing.
    pub problems: Vec<String>,
}

pub fn read(folder: &Path, wanted: &dyn Fn(&str) -> bool) -> Captured {
    let (mut captured, mut finder) = (Captured::default(), PtxFinder::new());
    for process in fs::read_dir(folder).into_iter().flatten().flatten() {
        captured.processes += 1;
        let mut log = Log::default();
        let text = fs::read_to_string(process.path().join("log"));
        // A process that is killed, or still running, may not have finished its last line.
        let whole = text.is_ok_and(|text| {
            let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            lines.all(|line| log.read(line).is_some())
        });
        log.problems.extend((!whole).then(|| "a process could not write its log".to_owned()));
        captured.problems.append(&mut log.problems);
        log.triton_caches.into_iter().for_each(|cache| finder.add_triton_cache(cache));
        let mut kernels = Vec::new();
        for (mut kernel, image) in log.kernels {
            let is_wanted =
                !kernel.launches.is_empty() && (wanted(&kernel.symbol) || wanted(&kernel.name()));
            let image = image
                .filter(|_| is_wanted)
                .and_then(|image| fs::read(process.path().join(image)).ok());
            let ptx = image.and_then(|image| finder.ptx(&image)).map(with_relative_paths);
            kernel.ptx = ptx.as_ref().map(|ptx| file_name(&kernel.name(), ptx).into());
            kernels.push(is_wanted.then_some((kernel, ptx)));
        }
        for ([later, earlier], overlap) in log.overlaps {
            let earlier = kernels[earlier].as_ref().map(|(kernel, _)| kernel.bare());
            match (&mut kernels[later], earlier) {
                (Some((later, _)), Some(kernel)) => {
                    later.overlaps.push(Overlap { kernel, ..overlap })
                }
                (Some((later, _)), None) => {
                    later.launches.iter_mut().for_each(|launch| launch.unlisted = Unlisted::Arrays)
                }
                (None, _) => {}
            }
        }
        captured.kernels.extend(kernels.into_iter().flatten());
    }
    captured.problems.sort();
    captured.problems.dedup();
    captured
}

#[derive(Default)]
struct Log {
    /// Each with the name of the code that it was loaded from.
    kernels: Vec<(Kernel, Option<String>)>,
    /// Each with the positions of its later kernel and its earlier one.
    overlaps: Vec<([usize; 2], Overlap)>,
    triton_caches: Vec<PathBuf>,
    problems: Vec<String>,
}

impl Log {
    fn read(&mut self, line: &str) -> Option<()> {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["problem", message] => self.problems.push(message.to_owned()),
            ["triton", cache] => self.triton_caches.push(cache.into()),
            ["kernel", symbol, architecture, sizes, image] => {
                let kernel = Kernel {
                    symbol: symbol.to_owned(),
                    architecture: (architecture != "0").then(|| format!("sm_{architecture}")),
                    parameters: numbers(sizes)?,
                    ..Kernel::default()
                };
                self.kernels.push((kernel, (!image.is_empty()).then(|| image.to_owned())));
            }
            ["launch", shape, values, boxes, extents, unlisted] => {
                let mut names = Vec::new();
                let (kernel, mut launch) = self.launch([shape, values, boxes], &mut names)?;
                launch.extents = arguments::read_extents(extents, &names).ok()?;
                launch.unlisted = unlisted.parse().ok()?;
                self.kernels[kernel].0.launches.push(launch);
            }
            ["overlap", is_dependent, ref both @ ..] => {
                let (&[later, earlier], mut names) =
                    (<&[_; 2]>::try_from(both.as_chunks().0).ok()?, Vec::new());
                let (ours, later) = self.launch(later, &mut names)?;
                let (theirs, earlier) = self.launch(earlier, &mut names)?;
                let is_dependent = is_dependent.parse().ok()?;
                let overlap = Overlap { later, earlier, is_dependent, ..Overlap::default() };
                self.overlaps.push(([ours, theirs], overlap));
            }
            _ => return None,
        }
        Some(())
    }

    /// A launch, and the position of its kernel.
    fn launch<'a>(
        &self,
        [shape, values, boxes]: [&'a str; 3],
        names: &mut Vec<&'a str>,
    ) -> Option<(usize, Launch)> {
        let shape = numbers::<u32>(shape)?;
        let &[[kernel, shared, cooperative], grid, block, cluster] = shape.as_chunks().0 else {
            return None;
        };
        let sizes = &self.kernels.get(kernel as usize)?.0.parameters;
        let launch = Launch {
            grid,
            block,
            cluster: (cluster[0] != 0).then(|| cluster.map(|size| size.max(1))),
            shared,
            cooperative: cooperative != 0,
            arguments: arguments::read(values, sizes, names).ok()?,
            boxes: numbers(boxes)?,
            ..Launch::default()
        };
        Some((kernel as usize, launch))
    }
}

fn numbers<T: std::str::FromStr>(text: &str) -> Option<Vec<T>> {
    text.split_whitespace().map(|number| number.parse().ok()).collect()
}
