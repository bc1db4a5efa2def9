//! Types, and the variables that a declaration stands for.

use std::ops::RangeInclusive;
use std::rc::Rc;

use model::{Domain, MAX_CELLS};

use super::{Parser, Symbol};
use crate::Result;
use crate::syntax::{ChannelType, Expr, Reference, Variable};
use crate::token::{Kind, Place, Token};

/// Channels are numbered from 1, over all the processes that may ever run.
const CHANNEL: Domain = Domain { min: 0, max: 65_535 };

#[derive(Clone)]
enum Type {
    Number(Domain),
    Unsigned,
    Channel,
    Structure(Rc<[Declarator]>),
}

#[derive(Clone)]
pub struct Declarator {
    name: Token,
    ty: Type,
    length: Option<usize>,
    /// One value for all the elements, or a list with one for each.
    initial: Vec<Expr>,
    is_list: bool,
    creates: Option<ChannelType>,
}

/// A declared variable, or a field of one.
#[derive(Clone)]
pub struct Member {
    pub length: Option<usize>,
    pub shape: Shape,
}

#[derive(Clone)]
pub enum Shape {
    Variable(usize),
    Fields(Rc<[(Rc<str>, Member)]>),
}

impl Member {
    /// Every value in it, in the order in which a message holds them.
    pub fn values(&self, indices: &[(Expr, usize)], place: Place) -> Vec<Reference> {
        if let Some(length) = self.length {
            let element = Member { length: None, shape: self.shape.clone() };
            let each = |index| {
                element.values(&[indices, &[(Expr::Number(index as i32), length)]].concat(), place)
            };
            return (0..length).flat_map(each).collect();
        }
        match &self.shape {
            &Shape::Variable(variable) => {
                vec![Reference { variable, indices: indices.to_vec(), place }]
            }
            Shape::Fields(fields) => {
                fields.iter().flat_map(|field| field.1.values(indices, place)).collect()
            }
        }
    }
}

impl Type {
    fn size(&self) -> usize {
        let Type::Structure(fields) = self else { return 1 };
        fields
            .iter()
            .map(|field| field.ty.size().saturating_mul(field.length.unwrap_or(1)))
            .fold(0, usize::saturating_add)
    }

    fn domains(&self) -> Vec<Domain> {
        match self {
            Type::Number(domain) => vec![*domain],
            Type::Unsigned => vec![Domain::INT],
            Type::Channel => vec![CHANNEL],
            Type::Structure(fields) => fields
                .iter()
                .flat_map(|it| it.ty.domains().repeat(it.length.unwrap_or(1)))
                .collect(),
        }
    }
}

impl Declarator {
    /// The initial value of each of [`Member::values`], where one is written.
    fn initial_values(&self) -> Vec<Option<Expr>> {
        let element = |index| match &self.ty {
            Type::Structure(fields) => fields.iter().flat_map(Declarator::initial_values).collect(),
            _ => vec![
                self.initial
                    .get(if self.is_list { index } else { 0 })
                    .or(self.initial.last())
                    .cloned(),
            ],
        };
        (0..self.length.unwrap_or(1)).flat_map(element).collect()
    }
}

impl Parser<'_> {
    fn type_ahead(&self) -> Option<Type> {
        Some(match &*self.peek().text {
            "bit" | "bool" => Type::Number(Domain::BOOLEAN),
            "byte" | "pid" | "mtype" => Type::Number(Domain::BYTE),
            "short" => Type::Number(Domain::SHORT),
            "int" => Type::Number(Domain::INT),
            "unsigned" => Type::Unsigned,
            "chan" => Type::Channel,
            name => match self.scopes[0].get(name)? {
                Symbol::Typedef(fields) => Type::Structure(fields.clone()),
                _ => return None,
            },
        })
    }

    pub(super) fn is_at_declaration(&self) -> bool {
        self.type_ahead().is_some() || matches!(&*self.peek().text, "hidden" | "show" | "local")
    }

    fn ty(&mut self) -> Result<Type> {
        _ = self.eat("hidden") || self.eat("show") || self.eat("local");
        let ty = self.type_ahead().ok_or_else(|| self.unexpected("a type"))?;
        if self.take().is("mtype") && self.eat(":") {
            self.name()?;
        }
        Ok(ty)
    }

    pub(super) fn size(&mut self, range: RangeInclusive<usize>) -> Result<usize> {
        let place = self.peek().place;
        let size = usize::try_from(self.constant()?).ok().filter(|size| range.contains(size));
        size.ok_or_else(|| {
            self.error(place, format!("this must be from {} to {}", range.start(), range.end()))
        })
    }

    fn declarator(&mut self, ty: &Type) -> Result<Declarator> {
        let name = self.name()?;
        let mut it = Declarator {
            name,
            ty: ty.clone(),
            length: None,
            initial: Vec::new(),
            is_list: false,
            creates: None,
        };
        if let Type::Unsigned = ty {
            self.expect(":")?;
            it.ty = Type::Number(Domain { min: 0, max: ((1u32 << self.size(1..=31)?) - 1) as i32 });
        } else if self.peek().is("[") {
            it.length = Some(self.bracketed(["[", "]"], |this| this.size(1..=MAX_CELLS))?);
            // SPIN stores an array of bits as bytes.
            if let Type::Number(Domain::BOOLEAN) = ty {
                it.ty = Type::Number(Domain::BYTE);
            }
        }
        if !self.eat("=") {
            return Ok(it);
        }
        match (ty, &*self.peek().text) {
            // As in SPIN, a structure has only the initial values of its typedef.
            (Type::Structure(_), _) => _ = self.expression()?,
            (Type::Channel, "[") => it.creates = Some(self.channel_type()?),
            (_, "{") => {
                (it.initial, it.is_list) =
                    (self.bracketed(["{", "}"], |this| this.list(Self::expression))?, true)
            }
            _ => it.initial.push(self.expression()?),
        }
        Ok(it)
    }

    fn channel_type(&mut self) -> Result<ChannelType> {
        let capacity = self.bracketed(["[", "]"], |this| this.size(0..=MAX_CELLS))?;
        let place = self.expect("of")?.place;
        let types = self.bracketed(["{", "}"], |this| this.list(Self::ty))?;
        self.check_size(
            types
                .iter()
                .map(Type::size)
                .fold(0, usize::saturating_add)
                .saturating_mul(capacity.max(1)),
            place,
        )?;
        let mut fields: Vec<Domain> = types.iter().flat_map(Type::domains).collect();
        // SPIN stores a message of one bit as a byte.
        if fields == [Domain::BOOLEAN] {
            fields[0] = Domain::BYTE;
        }
        Ok(ChannelType { capacity, fields })
    }

    fn check_size(&self, cells: usize, place: Place) -> Result<()> {
        if cells > MAX_CELLS {
            return Err(
                self.error(place, format!("the state is over the limit of {MAX_CELLS} values"))
            );
        }
        Ok(())
    }

    fn declarators(&mut self) -> Result<Vec<Declarator>> {
        let ty = self.ty()?;
        let mut all = vec![self.declarator(&ty)?];
        while self.eat(",") {
            all.push(self.declarator(&ty)?);
        }
        Ok(all)
    }

    pub(super) fn typedef(&mut self) -> Result<()> {
        self.take();
        let (name, mut fields) = (self.name()?, Vec::new());
        self.expect("{")?;
        while fields.is_empty() || !self.eat("}") {
            fields.extend(self.declarators()?);
            while self.eat(";") {}
        }
        let fields: Rc<[Declarator]> = fields.into();
        self.check_size(Type::Structure(fields.clone()).size(), name.place)?;
        self.declare(&name, Symbol::Typedef(fields))
    }

    pub(super) fn is_at_mtypes(&self) -> bool {
        let next = self.ahead(if self.ahead(1).is(":") { 3 } else { 1 });
        self.peek().is("mtype") && (next.is("=") || next.is("{"))
    }

    pub(super) fn mtypes(&mut self) -> Result<()> {
        self.take();
        let subtype = if self.eat(":") { self.name()?.text } else { "".into() };
        self.eat("=");
        self.expect("{")?;
        let mut names = vec![self.name()?];
        while self.eat(",") || self.peek().kind == Kind::Name {
            names.extend((!self.peek().is("}")).then(|| self.name()).transpose()?);
        }
        self.expect("}")?;
        // SPIN numbers each list from its end.
        for name in names.iter().rev() {
            let size = self.mtype_sizes.entry(subtype.clone()).or_default();
            *size += 1;
            let value = *size;
            if value > 255 {
                return Err(self.error(name.place, "an mtype may have at most 255 values"));
            }
            self.declare(name, Symbol::Constant(value))?;
            self.syntax.mtypes.extend(subtype.is_empty().then(|| name.text.to_string()));
        }
        Ok(())
    }

    fn add_variables(
        &mut self,
        declarator: &Declarator,
        prefix: &str,
        outer: Option<usize>,
    ) -> Member {
        let name = format!("{prefix}{}", declarator.name.text);
        let length = outer.into_iter().chain(declarator.length).reduce(|a, b| a * b);
        let shape = if let Type::Structure(fields) = &declarator.ty {
            let field = |field: &Declarator| {
                (field.name.text.clone(), self.add_variables(field, &format!("{name}."), length))
            };
            Shape::Fields(fields.iter().map(field).collect())
        } else {
            self.syntax.variables.push(Variable {
                name,
                owner: self.owner,
                domain: declarator.ty.domains()[0],
                length: length.unwrap_or(1),
                is_array: length.is_some(),
                is_channel: matches!(declarator.ty, Type::Channel),
                creates: declarator.creates.clone(),
                place: declarator.name.place,
            });
            Shape::Variable(self.syntax.variables.len() - 1)
        };
        Member { length: declarator.length, shape }
    }

    /// Declares it, and returns its values.
    fn add(&mut self, declarator: &Declarator) -> Result<Vec<Reference>> {
        self.cells = self
            .cells
            .saturating_add(declarator.ty.size().saturating_mul(declarator.length.unwrap_or(1)));
        self.check_size(self.cells, declarator.name.place)?;
        let member = self.add_variables(declarator, "", None);
        let values = member.values(&[], declarator.name.place);
        self.declare(&declarator.name, Symbol::Variable(member)).map(|()| values)
    }

    /// The stores that give its variables their initial values, and with `clears` the others 0.
    pub(super) fn declaration(&mut self, clears: bool) -> Result<Vec<(Reference, Expr)>> {
        let (ty, mut stores) = (self.ty()?, Vec::new());
        loop {
            let declarator = self.declarator(&ty)?;
            for (target, value) in
                self.add(&declarator)?.into_iter().zip(declarator.initial_values())
            {
                let is_cleared = clears && self.syntax.variables[target.variable].creates.is_none();
                stores.extend(
                    value.or(is_cleared.then_some(Expr::Number(0))).map(|value| (target, value)),
                );
            }
            if !self.eat(",") {
                return Ok(stores);
            }
        }
    }

    pub(super) fn parameters(&mut self) -> Result<Vec<Reference>> {
        let mut all = Vec::new();
        while !self.peek().is(")") {
            for declarator in self.declarators()? {
                all.extend(self.add(&declarator)?);
            }
            self.eat(";");
        }
        Ok(all)
    }

    /// A counter that no name refers to.
    pub(super) fn counter(&mut self, place: Place) -> Reference {
        let name = Token {
            text: format!("_for_{}", self.syntax.variables.len()).into(),
            place,
            ..self.peek().clone()
        };
        let ty = Type::Number(Domain::INT);
        let declarator = Declarator {
            name,
            ty,
            length: None,
            initial: Vec::new(),
            is_list: false,
            creates: None,
        };
        self.add_variables(&declarator, "", None).values(&[], place).remove(0)
    }

    /// Passes over `xr` and `xs`, which only advise SPIN's reduction.
    pub(super) fn exclusive_use(&mut self) -> Result<bool> {
        Ok((self.eat("xr") || self.eat("xs")) && self.list(Self::reference).map(|_| true)?)
    }
}
