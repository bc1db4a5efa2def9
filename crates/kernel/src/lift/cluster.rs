//! Clusters: their registers, and the shared memory of their other blocks.

use ptx::Operand;

use super::function::Frame;
use crate::Binary::*;
use crate::*;

/// No card has clusters of more blocks.
const LARGEST_CLUSTER: u64 = 16;

impl<'a> Frame<'_, '_, 'a> {
    /// The size of a cluster, if it is known.
    pub fn cluster(&self) -> Option<[u32; 3]> {
        let blocks = |sizes: &[u32; 3]| sizes.iter().map(|&size| u64::from(size)).product::<u64>();
        self.lifter.b.kernel.cluster.filter(|sizes| (1..=LARGEST_CLUSTER).contains(&blocks(sizes)))
    }

    pub fn cluster_register(&mut self, stem: &str, axis: Option<u8>) -> Option<Value> {
        let sizes = self.cluster()?;
        let mut scaled = |op, special: fn(u8) -> Special, axis: u8| {
            let size = sizes[usize::from(axis)];
            if size == 1 && op == Rem(Sign::Unsigned) {
                return self.b().constant(0, 32);
            }
            let whole = self.lifter.special(special(axis));
            self.b().with(op, whole, size.into())
        };
        Some(match stem {
            "%clusterid" => scaled(Div(Sign::Unsigned), Special::Block, axis?),
            "%nclusterid" => scaled(Div(Sign::Unsigned), Special::GridSize, axis?),
            "%cluster_ctaid" => scaled(Rem(Sign::Unsigned), Special::Block, axis?),
            "%cluster_ctarank" => {
                let [x, y, z] =
                    [0, 1, 2].map(|axis| scaled(Rem(Sign::Unsigned), Special::Block, axis));
                [(y, sizes[1]), (x, sizes[0])].into_iter().fold(z, |rows, (within, size)| {
                    let before = self.b().with(Mul, rows, size.into());
                    self.b().binary(Add, before, within)
                })
            }
            "%cluster_nctaid" => self.b().constant(sizes[usize::from(axis?)].into(), 32),
            "%cluster_nctarank" => self.b().constant(sizes.iter().product::<u32>().into(), 32),
            "%is_explicit_cluster" => self.b().constant(1, 1),
            _ => return None,
        })
    }

    /// `mapa`.
    pub fn map_address(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let [result, address, rank] = operands else { return None };
        self.cluster()?;
        let args = [self.read(address, words.last()?)?, self.read(rank, "u32")?];
        let width = self.b().width(args[0]);
        let remote = self.b().push(Op::Remote, &args, width);
        self.write(result, remote, Sign::Unsigned)
    }
}
