//! What an assumption says of arrays: their elements, `forall`, and facts such as `sorted`.

use kernel::{Kind, RegionId, Space, Type};

use super::{Parser, Result, invalid, is_name, source_name};
use crate::inputs::{is_integer, sign_of};
use logic::{Bound, FALSE, Quantified, Range, Role, TRUE, Term, Terms};

const MOST_VARIABLES: usize = 3;

impl Parser<'_, '_> {
    /// Records `forall(i, low, high, condition)`. Returns the markers of those within it.
    pub(super) fn forall(&mut self) -> Result<Term> {
        let (start, name) = self.path();
        if !is_name(name) || name.contains(['.', '[']) {
            return invalid(
                self.source.error(start..self.at.max(start + 1), "expected a variable's name"),
            );
        } else if self.bound.len() == MOST_VARIABLES {
            return Err(self.error(&format!("`forall` nests at most {MOST_VARIABLES} deep")));
        }
        let low = self.expect(",").and_then(|()| self.integer())?;
        let high = self.expect(",").and_then(|()| self.integer())?;
        let (least, end) = (self.terms.range(low).low, self.terms.range(high).high);
        // Two values, or it would be taken for a constant.
        let variable = self.terms.variable(Role::Unknown, Range::new(least, end.max(least + 1)));
        self.bound.push((name, Bound { variable, low, high }));
        let body = self.expect(",").and_then(|()| self.binary(0)).map(|body| self.truth(body))?;
        let bounds: Vec<Bound> = self.bound.iter().map(|named| named.1).collect();
        self.bound.pop();
        // What is said of an array that the kernel never reads is left out.
        let known = |terms: &Terms, root: Term| {
            terms.subterms(&[root]).into_iter().all(|term| {
                terms.role(term) != Some(Role::Unknown)
                    || bounds.iter().any(|bound| bound.variable == term)
            })
        };
        let (inner, mut parts): (Vec<Term>, Vec<Term>) =
            self.terms.conjuncts(body).into_iter().partition(|part| self.facts.contains(part));
        parts.retain(|&part| known(self.terms, part));
        let ranged = bounds
            .iter()
            .all(|bound| known(self.terms, bound.low) && known(self.terms, bound.high));
        let quantified = Quantified { bounds, body: self.terms.and(&parts) };
        if ranged && quantified.body != TRUE {
            let reads = !self.terms.elements(&quantified.roots()).is_empty();
            if reads && quantified.triggers(variable, self.terms).is_empty() {
                let message =
                    format!("`{name}` must pick an element by itself, as in `a[2 * {name} + 1]`");
                return invalid(self.source.error(start..start + name.len(), message));
            }
            self.inputs.quantified.push(quantified);
        }
        Ok(self.terms.and(&inner))
    }

    /// An element of an array at the start, or the field of it that is named next.
    pub(super) fn element(&mut self, region: RegionId, index: Term, start: usize) -> Result<Term> {
        let element = self.inputs.kernel[region].element();
        let (mut ty, mut at, path): (&Type, _, _) = (element, 0, self.word());
        for field in path.split('.').skip(usize::from(path.is_empty() || path.starts_with('.'))) {
            let members = if let Kind::Struct(members) = &ty.kind { &members[..] } else { &[] };
            let member = members.iter().find(|member| member.name == field);
            let member =
                member.ok_or_else(|| self.unknown(&self.source.text()[start..self.at], start))?;
            (ty, at) = (&member.ty, at + member.offset);
        }
        let sized = (1..=8).contains(&ty.bytes);
        if (!path.is_empty() || !self.bound.is_empty() && ty.bytes > 0) && !is_integer(ty)
            || ty.bytes > 8
        {
            return invalid(
                self.source.error(start..self.at, "expected an element that is an integer"),
            );
        }
        let (bytes, size) = if sized { (ty.bytes as u8, element.bytes) } else { (4, 4) };
        let offset = self.terms.combine(&[(index, size.into())], at.into());
        let word = self.inputs.initial(region, offset, bytes, self.terms);
        Ok(self.terms.read(word, bytes * 8, sign_of(ty)))
    }

    /// Records a fact about an array. Returns what must be true for all its facts to be.
    pub(super) fn fact(&mut self, function: &str) -> Result<Term> {
        let (start, name) = self.path();
        let name = &source_name(self.inputs.kernel, name);
        let region = self.array(name);
        if region.is_none() && !self.is_unused_array(name) {
            return Err(self.unknown(name, start));
        }
        let mut possible = vec![TRUE];
        match function {
            "distinct" => self.inputs.distinct.extend(region),
            "sorted" => self.inputs.sorted.extend(region),
            "zeroed"
                if region.is_some_and(|array| self.inputs.kernel[array].space == Space::Shared) =>
            {
                return invalid(
                    self.source.error(start..self.at, "shared memory never starts zeroed"),
                );
            }
            "zeroed" => self.inputs.zeroed.extend(region),
            _ => {
                let (low, high) = (
                    self.expect(",").and_then(|()| self.integer())?,
                    self.expect(",").and_then(|()| self.integer())?,
                );
                self.inputs.bounded.extend(region.map(|region| (region, low, high)));
                possible.push(self.terms.less(low, high));
            }
        }
        let (inputs, zero) = (&*self.inputs, self.terms.int(0));
        for &(_, low, high) in
            inputs.bounded.iter().filter(|bound| inputs.zeroed.contains(&bound.0))
        {
            possible.extend([self.terms.at_most(low, zero), self.terms.less(zero, high)]);
        }
        possible.extend(
            inputs.distinct.iter().any(|array| inputs.zeroed.contains(array)).then_some(FALSE),
        );
        Ok(self.terms.and(&possible))
    }
}
