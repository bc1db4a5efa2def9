//! The inputs of a launch as terms: sizes, two threads, parameters and unwritten memory.

use kernel::*;
use rustc_hash::FxHashMap;

use crate::assumption::Assumption;
use crate::magic::Divider;
use crate::options::{Names, Options};
use logic::{Quantified, Range, Role, Symbol, TRUE, Term, Terms};

const MOST_THREADS: i128 = 1024;
const LONGEST_AXIS: i128 = (1 << 31) - 1;

/// A thread's `threadIdx` and then its `blockIdx`.
pub type Coordinates = [Term; 6];

/// A number or a pointer among the parameters.
#[derive(Clone)]
pub struct Argument {
    pub field: Field,
    pub term: Term,
}

pub struct Inputs<'k> {
    pub kernel: &'k Kernel,
    pub block: [Term; 3],
    pub grid: [Term; 3],
    pub dimensions: Term,
    /// The thread that is executed symbolically.
    pub thread: Coordinates,
    /// Any second thread.
    pub other: Coordinates,
    /// A variable newer than all inputs and older than all else.
    pub horizon: Term,
    pub arguments: Vec<Argument>,
    /// All that is assumed, of both threads.
    pub assumed: Term,
    /// The same by kind.
    pub assumptions: Vec<Assumption>,
    /// Arrays whose elements all differ.
    pub distinct: Vec<RegionId>,
    /// Arrays whose elements never fall.
    pub sorted: Vec<RegionId>,
    /// Arrays whose elements are at least the first term and less than the second.
    pub bounded: Vec<(RegionId, Term, Term)>,
    /// Arrays that start as zeros.
    pub zeroed: Vec<RegionId>,
    /// What holds of every element.
    pub quantified: Vec<Quantified>,
    /// The parameters that are assumed to be magic numbers.
    pub dividers: Vec<Divider>,
    pub names: Names,
    symbols: FxHashMap<(Role, u32), Symbol>,
}

/// How a word of this type is best read.
pub fn sign_of(ty: &Type) -> Sign {
    if matches!(ty.kind, Kind::Signed | Kind::Other | Kind::Struct(_)) {
        Sign::Signed
    } else {
        Sign::Unsigned
    }
}

/// Whether assumptions can give a value of this type.
pub fn is_integer(ty: &Type) -> bool {
    matches!(ty.kind, Kind::Signed | Kind::Unsigned | Kind::Bool) && (1..=8).contains(&ty.bytes)
}

impl<'k> Inputs<'k> {
    pub fn new(kernel: &'k Kernel, options: &Options, terms: &mut Terms) -> Inputs<'k> {
        let asked = |specials: [fn(u8) -> Special; 2]| {
            [0, 1, 2].map(|axis| {
                (!specials.iter().any(|special| kernel.asked.contains(&special(axis)))).then_some(1)
            })
        };
        let mut read = asked([Special::Thread, Special::BlockSize]);
        if kernel.asked.contains(&Special::Lane) {
            read[0] = None;
        }
        let sizes =
            options.block.or(kernel.required_block.map(|sizes| sizes.map(Some))).unwrap_or(read);
        let used = asked([Special::Block, Special::GridSize]);
        let least = [0, 1, 2].map(|axis| used[axis].map(|_| kernel.cluster_sizes()[axis]));
        let counts = options.grid.unwrap_or(least);
        let most = kernel.most_threads.map_or(MOST_THREADS, i128::from);
        let mut size = |fixed: Option<u32>, limit| match fixed {
            Some(size) => terms.int(size.into()),
            None => terms.variable(Role::Input, Range::new(1, limit)),
        };
        let block = [0, 1, 2].map(|axis| size(sizes[axis], most));
        let grid = [0, 1, 2].map(|axis| {
            size(counts[axis], if axis == 0 || kernel.opencl { LONGEST_AXIS } else { 65535 })
        });
        let dimensions = size(options.dimensions, 3);
        let extents = [block, grid].concat();
        let [thread, other] = [(); 2].map(|()| {
            std::array::from_fn(|axis| match terms.range(extents[axis]).high {
                1 => terms.int(0),
                most => terms.variable(Role::Coordinate, Range::new(0, most - 1)),
            })
        });
        let (horizon, assumptions) = (terms.variable(Role::Unknown, Range::ALL), Vec::new());
        let (arguments, distinct, sorted, bounded, symbols) = Default::default();
        let mut inputs = Inputs {
            kernel,
            block,
            grid,
            dimensions,
            thread,
            other,
            horizon,
            arguments,
            assumed: TRUE,
            assumptions,
            distinct,
            sorted,
            bounded,
            zeroed: Vec::new(),
            quantified: Vec::new(),
            dividers: Vec::new(),
            names: options.names.clone(),
            symbols,
        };
        inputs.describe_launch(most, terms);
        kernel.fields().into_iter().for_each(|field| drop(inputs.add_argument(field, terms)));
        inputs
    }

    fn describe_launch(&mut self, most: i128, terms: &mut Terms) {
        let mut facts = Vec::new();
        let [block, grid] =
            [self.block, self.grid].map(|sizes| sizes.map(|size| terms.constant(size)));
        self.assumptions.extend([Assumption::BlockSize(block), Assumption::GridSize(grid)]);
        self.assumptions.extend(self.kernel.cluster.map(Assumption::ClusterSize));
        let threads = self.block_threads(terms);
        if terms.constant(threads).is_none() {
            facts.push(terms.inside(threads, Range::new(1, most)));
            self.assumptions.push(Assumption::MostThreads(most));
        }
        for (axis, name) in AXES.iter().enumerate() {
            let ragged = terms.mod_by(self.grid[axis], self.kernel.cluster_sizes()[axis].into());
            facts.push(terms.zero(ragged));
            let length = terms.mul(self.block[axis], self.grid[axis]);
            let bounded =
                terms.constant(length).is_none() && terms.range(length).high > LONGEST_AXIS;
            if bounded {
                self.assumptions.push(Assumption::AxisFits(name));
                facts.push(terms.inside(length, Range::new(1, LONGEST_AXIS)));
            }
            for who in [self.thread, self.other] {
                facts.extend([
                    terms.less(who[axis], self.block[axis]),
                    terms.less(who[axis + 3], self.grid[axis]),
                ]);
                // These follow, but only by multiplying inequalities.
                let first = terms.mul(who[axis + 3], self.block[axis]);
                let (own, end) = (terms.add(first, who[axis]), terms.add(first, self.block[axis]));
                facts.push(terms.at_most(end, length));
                facts.extend(bounded.then(|| terms.inside(own, Range::new(0, LONGEST_AXIS - 1))));
            }
        }
        self.assumed = terms.and(&facts);
    }

    pub fn block_threads(&self, terms: &mut Terms) -> Term {
        let plane = terms.mul(self.block[0], self.block[1]);
        terms.mul(plane, self.block[2])
    }

    /// A thread's position in its block.
    pub fn rank(&self, who: &Coordinates, terms: &mut Terms) -> Term {
        [1, 0].into_iter().fold(who[2], |rows, axis| {
            let before = terms.mul(rows, self.block[axis]);
            terms.add(before, who[axis])
        })
    }

    pub fn same_block(&self, terms: &mut Terms) -> Term {
        terms.all_equal(&self.thread[3..], &self.other[3..])
    }

    pub fn same_cluster(&self, terms: &mut Terms) -> Term {
        let sizes = self.kernel.cluster_sizes();
        let [a, b] = [&self.thread, &self.other]
            .map(|who| [0, 1, 2].map(|axis| terms.div_by(who[3 + axis], sizes[axis].into())));
        terms.all_equal(&a, &b)
    }

    pub fn distinct_threads(&self, terms: &mut Terms) -> Term {
        let same = terms.all_equal(&self.thread, &self.other);
        terms.not(same)
    }

    pub fn same_warp(&self, size: u32, terms: &mut Terms) -> Term {
        let [a, b] = [&self.thread, &self.other].map(|who| {
            let rank = self.rank(who, terms);
            terms.div_by(rank, size.into())
        });
        let both = [self.same_block(terms), terms.equal(a, b)];
        terms.and(&both)
    }

    /// The pairs that exchange the two threads.
    pub fn exchange(&self) -> Vec<(Term, Term)> {
        let pairs = self.thread.into_iter().zip(self.other).filter(|(a, b)| a != b);
        pairs.flat_map(|(a, b)| [(a, b), (b, a)]).collect()
    }

    /// A symbol that is the same wherever it is asked for.
    pub fn symbol(&mut self, role: Role, variant: u32, range: Range, terms: &mut Terms) -> Symbol {
        *self.symbols.entry((role, variant)).or_insert_with(|| terms.timeless_symbol(role, range))
    }

    /// A region's address. An indirect region has one for each cell that holds a pointer.
    pub fn base(&mut self, region: RegionId, cell: Option<Term>, terms: &mut Terms) -> Term {
        let declared = &self.kernel[region];
        let (top, alignment) = (
            if matches!(declared.space, Space::Shared | Space::Private) {
                1 << 24
            } else {
                1 << 60
            },
            declared.alignment.into(),
        );
        let least = matches!(declared.origin, Origin::Stack(_) | Origin::Parameter(_)).into();
        let symbol = self.symbol(Role::Base(region), 0, Range::new(least, top / alignment), terms);
        let base = terms.apply(symbol, cell.as_slice());
        terms.scale(base, alignment)
    }

    /// What a region holds when the launch starts.
    pub fn initial(
        &mut self,
        region: RegionId,
        offset: Term,
        bytes: u8,
        terms: &mut Terms,
    ) -> Term {
        if self.zeroed.contains(&region) {
            return terms.int(0);
        }
        let (role, mut range) = self.contents(region, bytes);
        // Constant bounds show at once that an index made from the element does not wrap.
        // An array that only rises needs room beyond them, for elements that no path reads.
        let whole = [0, bytes.into()].contains(&self.kernel[region].element().bytes)
            && !matches!(role, Role::SortedContents(_, _, true));
        for &(_, low, high) in self.bounded.iter().filter(|bound| bound.0 == region && whole) {
            let both = terms.constant(low).zip(terms.constant(high));
            let narrowed = both.map(|(low, high)| range.meet(Range::new(low, high - 1)));
            range = narrowed.filter(|range| !range.is_empty()).unwrap_or(range);
        }
        let symbol = self.symbol(role, 0, range, terms);
        terms.apply(symbol, &[offset])
    }

    /// A term whose elements have the symbols that all facts so far give them.
    pub fn renew(&mut self, root: Term, terms: &mut Terms) -> Term {
        terms.map_elements(root, |terms, element, offset| {
            let (region, bytes) = terms.role(element)?.contents()?;
            Some(self.initial(region, offset, bytes, terms))
        })
    }

    /// That a value is in every `range` of an element's array.
    pub fn within_bounds(&self, element: Term, value: Term, terms: &mut Terms) -> Term {
        let (array, mut tests) = (terms.role(element).and_then(Role::contents), Vec::new());
        for &(region, low, high) in &self.bounded {
            if array.is_some_and(|array| array.0 == region) {
                tests.extend([terms.at_most(low, value), terms.less(value, high)]);
            }
        }
        terms.and(&tests)
    }

    fn regions_in(roots: &[Term], terms: &Terms) -> Vec<RegionId> {
        let region = |element: (Term, Term)| Some(terms.role(element.0)?.contents()?.0);
        terms.elements(roots).into_iter().filter_map(region).collect()
    }

    /// The arrays that a `forall` speaks of.
    pub fn quantified_regions(&self, terms: &Terms) -> Vec<RegionId> {
        let roots: Vec<Term> = self.quantified.iter().flat_map(Quantified::roots).collect();
        Inputs::regions_in(&roots, terms)
    }

    /// The arrays that anything is assumed of.
    pub fn described(&self, terms: &Terms) -> Vec<RegionId> {
        let bounded = self.bounded.iter().map(|bound| bound.0).collect();
        let named =
            [bounded, self.quantified_regions(terms), Inputs::regions_in(&[self.assumed], terms)];
        [&self.distinct[..], &self.sorted, &self.zeroed, &named.concat()].concat()
    }

    pub fn contents(&self, region: RegionId, bytes: u8) -> (Role, Range) {
        let element = self.kernel[region].element();
        let whole = element.bytes == 0 || element.bytes == u64::from(bytes);
        let role = match (
            whole && self.sorted.contains(&region),
            whole && self.distinct.contains(&region),
        ) {
            (true, distinct) => Role::SortedContents(region, bytes, distinct),
            (false, true) => Role::DistinctContents(region, bytes),
            (false, false) => Role::Contents(region, bytes),
        };
        (role, Range::of_type(sign_of(element), bytes * 8))
    }

    fn add_argument(&mut self, field: Field, terms: &mut Terms) -> Option<Argument> {
        let bytes = u8::try_from(field.ty.bytes).ok().filter(|bytes| (1..=8).contains(bytes))?;
        let end = field.offset.checked_add(bytes.into())?;
        // The members of a union share the first one's bytes.
        let overlaps = |known: &Field| {
            known.parameter == field.parameter
                && known.offset < end
                && u64::from(field.offset) < u64::from(known.offset) + known.ty.bytes
        };
        if self.arguments.iter().rev().take(64).any(|known| overlaps(&known.field)) {
            return None;
        }
        let origin = Origin::Argument(field.parameter, field.offset);
        let term = match self.kernel.regions.iter().position(|region| region.origin == origin) {
            Some(region) if bytes == 8 => self.base(RegionId(region as u32), None, terms),
            _ => {
                let range = if matches!(field.ty.kind, Kind::Bool) {
                    Range::new(0, 1)
                } else {
                    Range::of_type(sign_of(&field.ty), bytes * 8)
                };
                let symbol = terms.timeless_symbol(Role::Input, range);
                terms.apply(symbol, &[])
            }
        };
        self.arguments.push(Argument { field, term });
        self.arguments.last().cloned()
    }

    /// Some bytes of a parameter, put together from the fields that they cover.
    pub fn parameter(&mut self, parameter: u16, offset: u32, width: u8, terms: &mut Terms) -> Term {
        let (mut pieces, mut at, end) = (Vec::new(), offset, offset + u32::from(width / 8));
        while at < end {
            let covers = |field: &Field| {
                field.parameter == parameter
                    && (field.offset..field.offset + field.ty.bytes as u32).contains(&at)
            };
            let known = self.arguments.iter().find(|known| covers(&known.field)).cloned();
            let argument = known.or_else(|| {
                let name = format!("{}_{at}", self.kernel.parameters[parameter as usize].name);
                [u64::from(end - at), 1].into_iter().find_map(|bytes| {
                    let ty = Type { bytes, kind: Kind::Signed }.into();
                    self.add_argument(
                        Field { name: name.clone(), parameter, offset: at, ty },
                        terms,
                    )
                })
            });
            let Argument { field, term } =
                argument.expect("a byte that no field covers can be added");
            let term = terms.range(term).single().map_or(term, |value| terms.int(value));
            let next = end.min(field.offset + field.ty.bytes as u32);
            let mut piece = terms.div_by(term, 1 << (8 * (at - field.offset)));
            if next < end {
                piece = terms.mod_by(piece, 1 << (8 * (next - at)));
            }
            pieces.push((piece, 1 << (8 * (at - offset))));
            at = next;
        }
        terms.combine(&pieces, 0)
    }

    /// Adds an assumption.
    pub fn assume(&mut self, formula: Term, what: Assumption, terms: &mut Terms) {
        self.assumed = terms.and(&[self.assumed, formula]);
        what.add_to(&mut self.assumptions);
    }
}
