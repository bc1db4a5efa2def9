//! How a variable lies in cells. Whatever is absent is all 0, so that equal values have equal cells.

use itertools::Itertools;
use model::{Expr, Image};

use super::shape::Shape;
use super::symbolic::{Class, Entry, Symbolic};
use super::terms::Term;
use super::{Compiler, Result};
use crate::names::Name;
use crate::value::Value;

/// Its own cell has a code for each atom, one for a set, one for a function, and one for each integer.
pub struct Form<V = Value> {
    cell: usize,
    /// 1 where 0 must stand for no atom, since a symmetry would change it.
    first_atom: i64,
    atoms: Vec<V>,
    /// What may be an element. The cells after its own say which are.
    set: Option<Vec<V>>,
    function: Option<FunctionForm<V>>,
    ints: Option<(i32, i32)>,
}

struct FunctionForm<V = Value> {
    /// For a sequence: the cell that counts the items beyond those that are always there.
    length: Option<(usize, usize)>,
    /// Each key, the cell that says whether it is there unless that is known, and its value.
    entries: Vec<(V, Option<usize>, Form<V>)>,
}

/// How a whole state lies in cells.
pub struct Codec<V = Value> {
    pub(super) forms: Vec<Form<V>>,
    pub(super) cells: usize,
}

impl<V> Form<V> {
    fn converted<W>(&self, convert: fn(&V) -> W) -> Form<W> {
        let each = |values: &Vec<V>| values.iter().map(convert).collect();
        let function = self.function.as_ref().map(|function| FunctionForm {
            length: function.length,
            entries: function
                .entries
                .iter()
                .map(|it| (convert(&it.0), it.1, it.2.converted(convert)))
                .collect(),
        });
        let Form { cell, first_atom, ints, .. } = *self;
        Form {
            cell,
            first_atom,
            ints,
            atoms: each(&self.atoms),
            set: self.set.as_ref().map(each),
            function,
        }
    }
}

impl<V> Codec<V> {
    /// The same with its values in another representation. Only their bytes can go to another thread.
    pub fn converted<W>(&self, convert: fn(&V) -> W) -> Codec<W> {
        Codec {
            forms: self.forms.iter().map(|form| form.converted(convert)).collect(),
            cells: self.cells,
        }
    }
}

impl Codec {
    /// `None` if the state does not fit.
    pub fn encode(&self, state: &[Value]) -> Option<Vec<i32>> {
        let mut cells = vec![0; self.cells];
        self.forms
            .iter()
            .zip(state)
            .try_for_each(|(form, value)| form.encode(value, &mut cells))?;
        Some(cells)
    }

    pub fn decode(&self, cells: &[i32]) -> Vec<Value> {
        self.forms.iter().map(|form| form.decode(cells)).collect()
    }
}

fn add_cell(highest: &mut Vec<i32>, most: i64) -> usize {
    highest.push(most.clamp(0, i32::MAX.into()) as i32);
    highest.len() - 1
}

impl Form {
    /// Adds the greatest value of each of its cells to `highest`.
    pub fn new(
        shape: &Shape,
        highest: &mut Vec<i32>,
        is_symmetric: bool,
        is_optional: bool,
    ) -> Form {
        let has_models = shape.atoms.iter().any(|atom| matches!(atom, Value::Model(_)));
        let mut form = Form {
            cell: add_cell(highest, 0),
            first_atom: (is_symmetric && is_optional && has_models).into(),
            atoms: shape.atoms.iter().cloned().collect(),
            set: shape.set.as_ref().map(|universe| universe.iter().cloned().collect()),
            function: None,
            ints: shape.ints,
        };
        form.set.iter().flatten().for_each(|_| _ = add_cell(highest, 1));
        let is_alone = shape.atoms.is_empty() && shape.ints.is_none() && shape.set.is_none();
        form.function = shape.function.as_ref().map(|function| {
            let least = function.entries.values().filter(|entry| entry.0).count();
            let length = function
                .is_sequence
                .then(|| (add_cell(highest, (function.entries.len() - least) as i64), least));
            let entry = |(key, (is_always, shape)): (&Value, &(bool, Shape))| {
                let presence = (!is_always && length.is_none()).then(|| add_cell(highest, 1));
                (
                    key.clone(),
                    presence,
                    Form::new(shape, highest, is_symmetric, is_optional || !is_always || !is_alone),
                )
            };
            FunctionForm { length, entries: function.entries.iter().map(entry).collect() }
        });
        let ints = form.ints.map_or(0, |(low, high)| i64::from(high) - i64::from(low) + 1);
        highest[form.cell] = (form.code(Class::Int) + ints - 1).clamp(0, i32::MAX.into()) as i32;
        form
    }

    /// The first code of a class.
    fn code(&self, class: Class) -> i64 {
        let sizes = [
            (Class::Atom, self.atoms.len()),
            (Class::Set, self.set.iter().len()),
            (Class::Function, self.function.iter().len()),
        ];
        self.first_atom
            + sizes.iter().filter(|size| size.0 < class).map(|size| size.1 as i64).sum::<i64>()
    }

    /// Fills in cells that are 0. `None` if the value does not fit.
    pub fn encode(&self, value: &Value, cells: &mut [i32]) -> Option<()> {
        let offset = match value {
            &Value::Int(number) => self
                .ints
                .filter(|it| (it.0..=it.1).contains(&number))
                .map(|it| i64::from(number) - i64::from(it.0))?,
            Value::Set(elements) => {
                let universe = self.set.as_ref()?;
                elements
                    .iter()
                    .try_for_each(|it| {
                        universe.binary_search(it).ok().map(|at| cells[self.cell + 1 + at] = 1)
                    })
                    .map(|()| 0)?
            }
            Value::Tuple(_) | Value::Map(_) => {
                let (function, mut count) = (self.function.as_ref()?, 0);
                for ((key, presence, form), at) in function.entries.iter().zip(0..) {
                    match value.get(key) {
                        Some(item) => count += form.encode(item, cells).map(|()| 1)?,
                        None if presence.is_some()
                            || function.length.is_some_and(|length| at >= length.1) =>
                        {
                            continue;
                        }
                        None => return None,
                    }
                    presence.iter().for_each(|&cell| cells[cell] = 1);
                }
                function
                    .length
                    .iter()
                    .for_each(|&(cell, least)| cells[cell] = (count - least) as i32);
                (count == value.pairs().count()
                    && (function.length.is_none() || matches!(value, Value::Tuple(_))))
                .then_some(0)?
            }
            _ => self.atoms.binary_search(value).ok()? as i64,
        };
        cells[self.cell] = i32::try_from(self.code(Class::of(value)) + offset).ok()?;
        Some(())
    }

    pub fn decode(&self, cells: &[i32]) -> Value {
        let code = i64::from(cells[self.cell]);
        match (&self.set, &self.function, self.ints) {
            (_, _, Some((low, _))) if code >= self.code(Class::Int) => {
                Value::Int((code - self.code(Class::Int) + i64::from(low)) as i32)
            }
            (_, Some(function), _) if code == self.code(Class::Function) => {
                let count = function
                    .length
                    .map_or(usize::MAX, |(cell, least)| cells[cell] as usize + least);
                let there = function
                    .entries
                    .iter()
                    .take(count)
                    .filter(|entry| entry.1.is_none_or(|cell| cells[cell] != 0));
                Value::sorted_function(
                    there.map(|(key, _, form)| (key.clone(), form.decode(cells))).collect(),
                )
            }
            (Some(universe), ..) if code == self.code(Class::Set) => Value::Set(
                universe
                    .iter()
                    .zip(&cells[self.cell + 1..])
                    .filter(|it| *it.1 != 0)
                    .map(|it| it.0.clone())
                    .collect(),
            ),
            _ => self.atoms[(code - self.first_atom) as usize].clone(),
        }
    }

    /// Notes where a symmetry takes each cell, given the form that this one becomes.
    pub fn map(
        &self,
        target: &Form,
        image: &impl Fn(Name) -> Name,
        highest: &[i32],
        images: &mut [Image],
    ) -> Option<()> {
        let position =
            |values: &[Value], value: &Value| values.binary_search(&value.permuted(image)).ok();
        let mut values = Vec::from_iter(0..self.first_atom as i32);
        for atom in self.atoms.iter() {
            values.push(position(&target.atoms, atom)? as i32 + self.first_atom as i32);
        }
        let is_moved = values.iter().zip(0..).any(|(&value, code)| value != code);
        if is_moved {
            values.extend(
                values.len() as i32..=Some(highest[self.cell]).filter(|&most| most < 1 << 12)?,
            );
        }
        images[self.cell] = Image { cell: target.cell, values: is_moved.then_some(values) };
        for (at, element) in self.set.iter().flatten().enumerate() {
            images[self.cell + 1 + at].cell =
                target.cell + 1 + position(target.set.as_ref()?, element)?;
        }
        let Some(function) = &self.function else { return Some(()) };
        let theirs = target.function.as_ref()?;
        if let Some((cell, _)) = function.length {
            images[cell].cell = theirs.length?.0;
        }
        for (key, presence, form) in &function.entries {
            let key = key.permuted(image);
            let entry =
                &theirs.entries[theirs.entries.binary_search_by(|it| it.0.cmp(&key)).ok()?];
            if let Some(cell) = presence {
                images[*cell].cell = entry.1?;
            }
            form.map(&entry.2, image, highest, images)?;
        }
        Some(())
    }
}

impl Compiler<'_> {
    /// The value in a form's cells, before a step or after it, wherever `is_there` is true.
    pub fn load(
        &mut self,
        form: &Form,
        read: fn(usize) -> Expr,
        is_there: Term,
    ) -> Result<Symbolic> {
        let (code, most) = (self.t.exprs.add(read(form.cell)), i64::from(self.highest[form.cell]));
        let code = self.integer(code, form.first_atom, most);
        let (term, mut parts) = (self.as_int(&code).0, Vec::new());
        let within = |this: &mut Self, first: i64, last: i64| {
            let (above, below) = (
                this.at_most(&Symbolic::int(first), &code),
                this.at_most(&code, &Symbolic::int(last)),
            );
            this.t.and(above, below)
        };
        if !form.atoms.is_empty() {
            let index = self.t.plus(term, -form.first_atom);
            parts.push((
                within(self, 0, form.code(Class::Set) - 1),
                self.atom(index, form.atoms[..].into()),
            ));
        }
        if let Some(universe) = &form.set {
            let elements = universe
                .iter()
                .enumerate()
                .map(|(at, it)| (self.bit(read(form.cell + 1 + at)), Symbolic::Known(it.clone())))
                .collect_vec();
            parts.push((
                within(self, form.code(Class::Set), form.code(Class::Set)),
                self.set(elements)?,
            ));
        }
        if let Some(function) = &form.function {
            let when = within(self, form.code(Class::Function), form.code(Class::Function));
            let length = function.length.map(|(cell, least)| {
                let beyond = self.t.exprs.add(read(cell));
                let length = self.t.plus(beyond, least as i64);
                self.integer(length, least as i64, function.entries.len() as i64)
            });
            let (outer, mut entries) = (self.t.and(is_there, when), Vec::new());
            for ((key, presence, form), index) in function.entries.iter().zip(1..) {
                let is_there = match (&length, presence) {
                    (Some(length), _) => self.at_most(&Symbolic::int(index), length),
                    (None, presence) => presence.map_or(self.t.yes, |cell| self.bit(read(cell))),
                };
                let is_stored = self.t.and(outer, is_there);
                entries.push(Entry {
                    key: key.clone(),
                    is_there,
                    value: self.load(form, read, is_stored)?,
                });
            }
            parts.push((when, self.function(entries, length)));
        }
        if let Some((low, high)) = form.ints {
            let number = self.t.plus(term, i64::from(low) - form.code(Class::Int));
            parts.push((
                within(self, form.code(Class::Int), most),
                self.integer(number, low.into(), high.into()),
            ));
        }
        let value = self.either(parts);
        if read(0) == Expr::Cell(0) {
            self.loaded.insert(form.cell, (is_there, value.clone()));
        }
        Ok(value)
    }

    fn bit(&mut self, cell: Expr) -> Term {
        let cell = self.t.exprs.add(cell);
        self.t.exprs.truth(cell)
    }

    /// Adds the stores that put a value in a form where `is_there` is true, and 0s elsewhere. It is a
    /// fault for the value not to fit.
    pub fn store(
        &mut self,
        form: &Form,
        value: &Symbolic,
        is_there: Term,
        stores: &mut Vec<(usize, Term)>,
    ) -> Result<()> {
        if self.loaded.get(&form.cell).is_some_and(|old| old.0 == is_there && old.1.is_same(value))
        {
            return Ok(());
        }
        self.spend(1)?;
        let (mut code, no) = (self.t.no, self.t.no);
        let [mut set, mut function] = [(no, Value::Set([].into())), (no, Value::Tuple([].into()))]
            .map(|it| (it.0, Symbolic::Known(it.1)));
        for (when, class, part) in self.alternatives(value) {
            let when = self.t.and(is_there, when);
            let (offset, fits) = match (class, form.ints) {
                (Class::Atom, _) => {
                    let (index, values) = self.as_atom(&part);
                    (
                        self.renumber(index, &values, &form.atoms),
                        self.atom_is(&part, |it| form.atoms.contains(it)),
                    )
                }
                (Class::Int, Some((low, high))) => {
                    let (above, below) = (
                        self.at_most(&Symbolic::int(low.into()), &part),
                        self.at_most(&part, &Symbolic::int(high.into())),
                    );
                    let term = self.as_int(&part).0;
                    (self.t.plus(term, -i64::from(low)), self.t.and(above, below))
                }
                (Class::Int, None) => (no, no),
                (Class::Set, _) => {
                    set = (when, part);
                    (no, self.t.truth(form.set.is_some()))
                }
                (Class::Function, _) => {
                    function = (when, part);
                    (no, self.t.truth(form.function.is_some()))
                }
            };
            let (coded, misfit) =
                (self.t.plus(offset, form.code(class)), self.t.and_not(when, fits));
            code = self.t.select(when, coded, code);
            self.faults.push(misfit);
        }
        stores.push((form.cell, code));
        if let Some(universe) = &form.set {
            self.store_set(form.cell + 1, universe, set, stores)?;
        }
        form.function.iter().try_for_each(|form| self.store_function(form, &function, stores))
    }

    fn store_set(
        &mut self,
        first: usize,
        universe: &[Value],
        (when, set): (Term, Symbolic),
        stores: &mut Vec<(usize, Term)>,
    ) -> Result<()> {
        let mut bits = vec![self.t.no; universe.len()];
        for (is_there, element) in self.as_set(&set).iter() {
            let mut fits = self.t.no;
            let candidates = match element.known() {
                Some(value) => universe.binary_search(value).map_or(0..0, |at| at..at + 1),
                None => 0..universe.len(),
            };
            for at in candidates {
                let is_equal = self.equal(element, &Symbolic::Known(universe[at].clone()))?;
                let is_it = self.t.and(*is_there, is_equal);
                (bits[at], fits) = (self.t.or(bits[at], is_it), self.t.or(fits, is_equal));
            }
            let is_stored = self.t.and(when, *is_there);
            let misfit = self.t.and_not(is_stored, fits);
            self.faults.push(misfit);
        }
        stores.extend(
            bits.into_iter().enumerate().map(|(at, bit)| (first + at, self.t.and(when, bit))),
        );
        Ok(())
    }

    fn store_function(
        &mut self,
        form: &FunctionForm,
        (when, value): &(Term, Symbolic),
        stores: &mut Vec<(usize, Term)>,
    ) -> Result<()> {
        let (function, mut misfits) = (self.as_function(value), Vec::new());
        if let Some((cell, least)) = form.length {
            let (is_sequence, length, _) = self.view_as_sequence(&function);
            let (term, is_long) =
                (self.as_int(&length).0, self.at_most(&Symbolic::int(least as i64), &length));
            let (beyond, fits) =
                (self.t.plus(term, -(least as i64)), self.t.and(is_sequence, is_long));
            stores.push((cell, self.t.select(*when, beyond, self.t.no)));
            misfits.push(self.t.not(fits));
        }
        for sides in form
            .entries
            .iter()
            .merge_join_by(&function.entries, |slot, entry| slot.0.cmp(&entry.key))
        {
            let (slot, entry) = sides.left_and_right();
            let (is_there, value) =
                entry.map_or((self.t.no, &Symbolic::Undefined), |it| (it.is_there, &it.value));
            let Some((_, presence, inner)) = slot else {
                misfits.push(is_there);
                continue;
            };
            let is_stored = self.t.and(*when, is_there);
            stores.extend(presence.map(|cell| (cell, is_stored)));
            misfits.extend(
                (presence.is_none() && form.length.is_none()).then(|| self.t.not(is_there)),
            );
            self.store(inner, value, is_stored, stores)?;
        }
        let any = self.t.any(misfits);
        let misfit = self.t.and(*when, any);
        self.faults.push(misfit);
        Ok(())
    }
}
