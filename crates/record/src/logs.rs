//! Reads the logs that the injected library left.

use std::fs;
use std::path::{Path, PathBuf};

use crate::jit::{PtxFinder, with_relative_paths};
use crate::{Kernel, Launch, arguments};

/// What a recorded run did.
#[derive(Debug, Default)]
pub struct Captured {
    /// The kernels as they came, each with its PTX if it was compiled at run time.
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
        for (kernel, image) in log.kernels {
            if !kernel.launches.is_empty() && (wanted(&kernel.symbol) || wanted(&kernel.name())) {
                let image = image.and_then(|image| fs::read(process.path().join(image)).ok());
                let ptx = image.and_then(|image| finder.ptx(&image)).map(with_relative_paths);
                captured.kernels.push((kernel, ptx));
            }
        }
    }
    captured.problems.sort();
    captured.problems.dedup();
    captured
}

#[derive(Default)]
struct Log {
    /// Each with the name of the code that it was loaded from.
    kernels: Vec<(Kernel, Option<String>)>,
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
            ["launch", shape, values, boxes] => {
                let shape = numbers::<u32>(shape)?;
                let &[[kernel, shared, cooperative], grid, block, cluster] = shape.as_chunks().0
                else {
                    return None;
                };
                let (kernel, _) = self.kernels.get_mut(kernel as usize)?;
                kernel.launches.push(Launch {
                    grid,
                    block,
                    cluster: (cluster[0] != 0).then(|| cluster.map(|size| size.max(1))),
                    shared,
                    cooperative: cooperative != 0,
                    arguments: arguments::read(values, &kernel.parameters).ok()?,
                    boxes: numbers(boxes)?,
                    span: 0..0,
                });
            }
            _ => return None,
        }
        Some(())
    }
}

fn numbers<T: std::str::FromStr>(text: &str) -> Option<Vec<T>> {
    text.split_whitespace().map(|number| number.parse().ok()).collect()
}
