//! Clusters: their registers, and the shared memory of their other blocks.

use ptx::Operand;

use super::function::Frame;
use crate::Binary::*;
use crate::*;

/// The names of a cluster's sizes, until they are known.
const SIZES: [&str; 3] = ["%cluster_nctaid.x", "%cluster_nctaid.y", "%cluster_nctaid.z"];

impl<'a> Frame<'_, '_, 'a> {
    pub fn cluster_register(&mut self, stem: &str, axis: Option<u8>) -> Option<Value> {
        let b = self.b();
        let sizes = [0, 1, 2].map(|axis| match b.kernel.cluster {
            Some(sizes) => b.constant(sizes[axis].into(), 32),
            None => b.pure(SIZES[axis], &[], 32),
        });
        let within = [0, 1, 2].map(|axis| {
            let block = b.push(Op::Special(Special::Block(axis)), &[], 32);
            b.binary(Rem(Sign::Unsigned), block, sizes[usize::from(axis)])
        });
        Some(match (stem, axis.map(usize::from)) {
            ("%clusterid" | "%nclusterid", Some(index)) => {
                let special = if stem == "%clusterid" { Special::Block } else { Special::GridSize };
                let blocks = self.lifter.special(special(axis?));
                self.b().binary(Div(Sign::Unsigned), blocks, sizes[index])
            }
            ("%cluster_ctaid", Some(axis)) => within[axis],
            ("%cluster_nctaid", Some(axis)) => sizes[axis],
            ("%cluster_ctarank", _) => [1, 0].into_iter().fold(within[2], |rows, axis| {
                let before = b.binary(Mul, rows, sizes[axis]);
                b.binary(Add, before, within[axis])
            }),
            ("%cluster_nctarank", _) => sizes.into_iter().reduce(|x, y| b.binary(Mul, x, y))?,
            _ => return None,
        })
    }

    /// `mapa`.
    pub fn map_address(&mut self, words: &[&str], operands: &[Operand<'a>]) -> Option<()> {
        let [result, address, rank] = operands else { return None };
        let args = [self.read(address, words.last()?)?, self.read(rank, "u32")?];
        let width = self.b().width(args[0]);
        let remote = self.b().push(Op::Remote, &args, width);
        self.write(result, remote, Sign::Unsigned)
    }
}

impl Kernel {
    /// A copy for clusters of some size, if the kernel depends on that and does not fix it.
    pub fn in_clusters(&self, sizes: Option<[u32; 3]>) -> Option<Kernel> {
        let axis = |op| match op {
            Op::Pure(function) if let FunctionKind::ClusterSize(axis) = self[function].kind => {
                Some(usize::from(axis))
            }
            _ => None,
        };
        let depends = |op| {
            axis(op).is_some()
                || matches!(
                    op,
                    Op::Remote | Op::Signal(Signal::ClusterArrive { .. } | Signal::ClusterWait)
                )
        };
        let blocks = |sizes: [u32; 3]| sizes.map(u128::from).into_iter().product::<u128>();
        let fits = |sizes: &[u32; 3]| (1..=LARGEST_CLUSTER.into()).contains(&blocks(*sizes));
        if self.cluster.as_ref().map_or(!self.insts.iter().any(|inst| depends(inst.op)), fits) {
            return None;
        }
        let sizes = self.cluster.or(sizes).filter(fits);
        let cluster = Some(sizes.unwrap_or([1; 3]));
        Some(Kernel { cluster, ..self.clone() }.rewritten(&|b, value, _| {
            let Inst { op, width, .. } = self[value];
            match sizes {
                Some(sizes) => axis(op).map(|axis| b.constant(sizes[axis].into(), 32)),
                None => depends(op).then(|| {
                    b.opaque(
                        "a cluster of unknown size; give at most 16 blocks with `--cluster`",
                        &[],
                    );
                    b.arbitrary("cluster", width)
                }),
            }
        }))
    }
}
