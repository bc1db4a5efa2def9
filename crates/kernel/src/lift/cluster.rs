//! Clusters: their registers, and the shared memory of their other blocks.

use ptx::Operand;

use super::function::Frame;
use crate::Binary::*;
use crate::interpret::Layout;
use crate::*;

/// The names of a cluster's sizes, until they are known.
const SIZES: [&str; 3] = ["%cluster_nctaid.x", "%cluster_nctaid.y", "%cluster_nctaid.z"];

/// A cluster's sizes, and the block's coordinates within it.
fn axes(b: &mut Builder) -> [[Value; 3]; 2] {
    let sizes = [0, 1, 2].map(|axis| match b.kernel.cluster {
        Some(sizes) => b.constant(sizes[axis].into(), 32),
        None => b.pure(SIZES[axis], &[], 32),
    });
    let within = [0, 1, 2].map(|axis| {
        let block = b.push(Op::Special(Special::Block(axis)), &[], 32);
        b.binary(Rem(Sign::Unsigned), block, sizes[usize::from(axis)])
    });
    [sizes, within]
}

/// The number of blocks in the cluster.
pub fn block_count(b: &mut Builder) -> Value {
    let [[x, y, z], _] = axes(b);
    let plane = b.binary(Mul, x, y);
    b.binary(Mul, plane, z)
}

fn own_rank(b: &mut Builder) -> Value {
    let [sizes, within] = axes(b);
    [1, 0].into_iter().fold(within[2], |rows, axis| {
        let before = b.binary(Mul, rows, sizes[axis]);
        b.binary(Add, before, within[axis])
    })
}

/// The rank of the block whose shared memory an address is in.
pub fn rank_of(b: &mut Builder, address: Value) -> Value {
    let own = own_rank(b);
    Layout::rank_of(b, address, own)
}

/// On a card, a shared address has the rank of its block in bits 24 to 27. Programs clear some of
/// them to reach the first block of a pair, which is what `mapa` does.
pub fn with_masked_ranks(kernel: Kernel) -> Kernel {
    const RANK_BITS: u64 = 0x0f00_0000;
    const NEIGHBOURS: u64 = 0xf0fc_0000;
    let mask_of = |value: Value| {
        let (Op::Binary(And), &[address, bits]) = (kernel[value].op, &kernel[value].args[..])
        else {
            return None;
        };
        let is_shared = |&region: &RegionId| kernel[region].space == Space::Shared;
        let is_address =
            kernel[address].op.access().is_none() && kernel.targets(address).iter().any(is_shared);
        let bits = kernel.constant(bits).filter(|_| is_address)?;
        (bits & NEIGHBOURS == NEIGHBOURS && bits & RANK_BITS != RANK_BITS).then_some(bits)
    };
    if kernel.values().all(|value| mask_of(value).is_none()) {
        return kernel;
    }
    kernel.rewritten(&|b, value, read| {
        let (bits, address) = (mask_of(value)?, read(b, kernel[value].args[0]));
        let (rank, place) = (rank_of(b, address), b.with(And, address, bits | RANK_BITS));
        let rank = b.with(And, rank, (bits & RANK_BITS) >> 24);
        Some(b.push(Op::Remote, &[place, rank], kernel[value].width))
    })
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn cluster_register(&mut self, stem: &str, axis: Option<u8>) -> Option<Value> {
        let [sizes, within] = axes(self.b());
        Some(match (stem, axis.map(usize::from)) {
            ("%clusterid" | "%nclusterid", Some(index)) => {
                let special = if stem == "%clusterid" { Special::Block } else { Special::GridSize };
                let blocks = self.lifter.special(special(axis?));
                self.b().binary(Div(Sign::Unsigned), blocks, sizes[index])
            }
            ("%cluster_ctaid", Some(axis)) => within[axis],
            ("%cluster_nctaid", Some(axis)) => sizes[axis],
            ("%cluster_ctarank", _) => own_rank(self.b()),
            ("%cluster_nctarank", _) => block_count(self.b()),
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
                || Op::reaches_other_blocks(op)
                || matches!(op, Op::Signal(Signal::ClusterArrive { .. } | Signal::ClusterWait))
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
