//! Two launches that may run at the same time, as one launch of their [`Pair`].

use kernel::Sign;
use kernel::pair::Pair;

use crate::Description;
use crate::launch::{Earlier, Launch, Shape};
use crate::memory::Contents;
use crate::value::Values;

/// A launch that may start before an earlier one has ended.
#[derive(Clone, Copy)]
pub struct Overlap<'l> {
    later: &'l Launch,
    earlier: &'l Earlier,
}

impl<'l> Overlap<'l> {
    pub(crate) fn of(later: &'l Launch) -> Option<Self> {
        Some(Overlap { later, earlier: later.earlier.as_deref()? })
    }

    /// The earlier kernel's [name](crate::stable_name).
    pub fn kernel(&self) -> &'l str {
        &self.earlier.launch.kernel
    }

    /// The position of the file that has that kernel, if it is another.
    pub fn file(&self) -> Option<usize> {
        self.earlier.elsewhere
    }

    /// The lines of the later launch and of the earlier one, as `file:line`.
    pub fn places(&self) -> [Option<String>; 2] {
        [self.later, &self.earlier.launch].map(Launch::place)
    }

    /// Whether the later launch is a programmatic dependent of the earlier, and not on another stream.
    pub fn is_dependent(&self) -> bool {
        self.earlier.is_dependent
    }

    /// Whether all that could order the two is in view.
    pub fn is_certain(&self) -> bool {
        self.earlier.is_certain
    }

    /// The launch of the pair, case by case. The last two arguments are as for [`Launches::describe`](crate::Launches::describe).
    pub fn describe(
        &self,
        pair: &Pair,
        conventions: bool,
        is_fixed: &dyn Fn(&str) -> bool,
    ) -> Vec<Description> {
        let (launches, mut both) = ([self.later, &self.earlier.launch], self.later.clone());
        let mut values = Values::from_nodes(std::mem::take(&mut both.nodes));
        let shapes = launches.iter().filter_map(|launch| launch.shape);
        let mut words: Vec<_> =
            shapes.flat_map(|shape| [shape.grid, shape.block]).flatten().collect();
        words.push(values.extend(Sign::Unsigned, self.earlier.guard, 32));
        let ends = [usize::from(pair.first_earlier), usize::from(pair.first_choice) - words.len()];
        both.arguments.clear();
        for (launch, end) in launches.into_iter().zip(ends) {
            both.arguments.extend(launch.arguments.iter().cloned());
            both.arguments.resize_with(end, || Contents::new(values.lost(0)));
        }
        both.arguments.extend(words.into_iter().map(|word| Contents::of_word(word, &mut values)));
        both.allocations.extend(launches[1].allocations.iter().cloned());
        // The pair has one copy of each variable, so one that the host writes in between may be anything.
        for variable in &mut both.variables {
            if self.file().is_none() && !launches[1].variables.contains(variable) {
                variable.1 = Contents::new(values.lost(0));
            }
        }
        let [zero, one, two] = [0, 1, 2].map(|bits| values.constant(bits, 32));
        both.shape =
            Some(Shape { grid: [one; 3], block: [one, one, two], shared: zero, cluster: None });
        let both = Launch { earlier: None, nodes: values.nodes, ..both };
        let choices = &pair.kernel.parameters[usize::from(pair.first_choice)..];
        let mut cases = both.describe(&pair.kernel, conventions, is_fixed);
        let open = |case: &mut Description| {
            case.grid = [None; 3];
            case.coordinates = choices.iter().map(|choice| choice.name.clone()).collect();
            case.uncertain.retain(|name| !case.coordinates.contains(name));
        };
        for case in &mut cases {
            open(case);
            case.without_conventions.as_deref_mut().into_iter().for_each(open);
        }
        cases
    }
}
