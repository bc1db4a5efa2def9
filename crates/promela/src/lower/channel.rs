//! Channels. A channel is a number, and an operation has a case for each declaration that may have made it.

use model::{BinaryOp, Domain, ExprId, MAX_CELLS, Role};

use super::{Lowering, Storage};
use crate::Result;
use crate::syntax::{ChannelType, Field, Receive, Reference, Send};

const MAX_CHANNELS: usize = 65_535;

/// The channels that one declaration makes, for one process or globally.
pub struct Channels {
    pub owner: Option<usize>,
    pub declaration: usize,
    pub first: i32,
    count: usize,
    ty: ChannelType,
    /// Unless they are for rendezvous: the variable of their lengths, and then one for each field.
    /// A slot past the length holds 0.
    pub variables: Vec<usize>,
}

impl Channels {
    pub fn numbers(&self) -> std::ops::Range<i32> {
        self.first..self.first + self.count as i32
    }
}

/// One channel, chosen at run time among those of a declaration.
#[derive(Clone, Copy)]
pub struct Channel {
    /// Whether it is one of those.
    pub is_it: ExprId,
    pub declaration: usize,
    index: ExprId,
    pub capacity: usize,
}

impl Lowering<'_> {
    /// Returns the number of the first.
    pub fn add_channels(
        &mut self,
        name: &str,
        declaration: usize,
        ty: &ChannelType,
    ) -> Result<i32> {
        let variable = &self.program.syntax.variables[declaration];
        let (first, count) =
            (self.channels.last().map_or(1, |it| it.first + it.count as i32), variable.length);
        if first as usize + count > MAX_CHANNELS
            || count * ty.capacity * ty.fields.len() > MAX_CELLS
        {
            let message = format!(
                "the model is over the limit of {MAX_CHANNELS} channels or {MAX_CELLS} values"
            );
            return Err(self.program.sources.error(variable.place, message));
        }
        let mut variables = Vec::new();
        if ty.capacity > 0 {
            let role = if count > 1 { Role::Array } else { Role::Scalar };
            variables.push(self.model.add_variable(
                format!("{name}.length"),
                Domain::counting(ty.capacity + 1),
                role,
                &vec![0; count],
            ));
            for (field, &domain) in ty.fields.iter().enumerate() {
                variables.push(self.model.add_variable(
                    format!("{name}.{field}"),
                    domain,
                    Role::Array,
                    &vec![0; count * ty.capacity],
                ));
            }
            let starts =
                Vec::from_iter(variables.iter().map(|&it| self.model.variables[it].cells.start));
            self.model.channels.extend((0..count).map(|index| {
                let cells =
                    |start: &usize| start + index * ty.capacity..start + (index + 1) * ty.capacity;
                model::Channel {
                    name: if variable.is_array {
                        format!("{name}[{index}]")
                    } else {
                        name.to_owned()
                    },
                    length: starts[0] + index,
                    fields: starts[1..].iter().map(cells).collect(),
                }
            }));
        }
        self.channels.push(Channels {
            owner: self.me,
            declaration,
            first,
            count,
            ty: ty.clone(),
            variables,
        });
        Ok(first)
    }

    /// The channels that a reference may name, among those whose messages have this many fields.
    pub fn candidates(&mut self, reference: &Reference, fields: Option<usize>) -> Vec<Channel> {
        let (number, storage, usage) =
            (self.read(reference), self.storage(reference.variable), &self.program.usage);
        let mut all = Vec::new();
        for declaration in 0..self.channels.len() {
            let Channels { first, count, ref ty, declaration: variable, .. } =
                self.channels[declaration];
            let capacity = ty.capacity;
            let (index, is_it) = match storage {
                _ if fields.is_some_and(|fields| fields != ty.fields.len()) => continue,
                Storage::Channels(start) if start == first => {
                    (self.position(reference, true), self.yes)
                }
                Storage::Channels(_) => continue,
                _ if !usage.copied[variable] && !usage.stored[variable] => continue,
                _ if count == 1 => (self.no, self.equals(number, first)),
                _ => {
                    let bounds = [
                        (BinaryOp::Sub, first),
                        (BinaryOp::Ge, first),
                        (BinaryOp::Lt, first + count as i32),
                    ];
                    let [index, above, below] =
                        bounds.map(|(op, bound)| self.model.exprs.with_constant(op, number, bound));
                    (index, self.and(above, below))
                }
            };
            all.extend((is_it != self.no).then_some(Channel {
                is_it,
                declaration,
                index,
                capacity,
            }));
        }
        all
    }

    /// Answers a question for whichever channel the reference names. It is a fault if there is
    /// none, or if the answer is true of one whose messages do not have this many fields.
    pub fn ask(
        &mut self,
        reference: &Reference,
        fields: Option<usize>,
        answer: impl Fn(&mut Self, Channel) -> ExprId,
    ) -> ExprId {
        let name = &self.program.syntax.variables[reference.variable].name;
        let mut cases = Vec::new();
        for channel in self.candidates(reference, None) {
            let (mut value, arity) =
                (answer(self, channel), self.channels[channel.declaration].ty.fields.len());
            if let Some(fields) = fields.filter(|&it| it != arity) {
                let wrong = self.failure(
                    &format!("the messages of `{name}` have {arity} fields, not {fields}"),
                    reference.place,
                );
                value = self.and(value, wrong);
            }
            cases.push((channel.is_it, value));
        }
        let wrong = self.failure(&format!("`{name}` holds no channel"), reference.place);
        self.first_of(cases, wrong)
    }

    fn length_place(&mut self, channel: Channel) -> ExprId {
        self.model.element(self.channels[channel.declaration].variables[0], channel.index)
    }

    pub fn length(&mut self, channel: Channel) -> ExprId {
        if channel.capacity == 0 {
            // The index may still be bad.
            return self.and(channel.index, self.no);
        }
        let place = self.length_place(channel);
        self.load(place)
    }

    pub fn is_full(&mut self, channel: Channel) -> ExprId {
        let length = self.length(channel);
        self.model.exprs.with_constant(BinaryOp::Ge, length, channel.capacity.max(1) as i32)
    }

    /// Whether a send can go into the buffer. One that is wrong for a rendezvous is tried at once.
    pub fn has_room(&mut self, channel: Channel, send: &Send) -> ExprId {
        if channel.capacity == 0
            && send.values.len() != self.channels[channel.declaration].ty.fields.len()
        {
            return self.yes;
        }
        let length = self.length(channel);
        self.model.exprs.with_constant(BinaryOp::Lt, length, channel.capacity as i32)
    }

    /// The place of each field of the message at a position.
    fn slot(&mut self, channel: Channel, position: ExprId) -> Vec<ExprId> {
        let row =
            self.model.exprs.with_constant(BinaryOp::Mul, channel.index, channel.capacity as i32);
        let index = self.model.exprs.binary(BinaryOp::Add, row, position);
        self.channels[channel.declaration].variables[1..]
            .iter()
            .map(|&field| self.model.element(field, index))
            .collect()
    }

    fn slot_at(&mut self, channel: Channel, position: usize) -> Vec<ExprId> {
        let position = self.number(position);
        self.slot(channel, position)
    }

    pub fn matches(&mut self, fields: &[Field], message: &[ExprId]) -> ExprId {
        let mut tests = Vec::new();
        for (field, &value) in fields.iter().zip(message) {
            if let Field::Match(wanted) = field {
                let wanted = self.value(wanted);
                tests.push(self.model.exprs.binary(BinaryOp::Eq, value, wanted));
            }
        }
        self.model.exprs.all(&tests)
    }

    /// For each position that a receive looks at, whether a message that it matches is there.
    fn matching(&mut self, channel: Channel, receive: &Receive) -> Vec<ExprId> {
        let length = self.length(channel);
        let is_match = |position: usize| {
            let is_there = self.model.exprs.with_constant(BinaryOp::Gt, length, position as i32);
            let message = self.slot_at(channel, position);
            let matches = self.matches(&receive.fields, &message);
            self.and(is_there, matches)
        };
        (0..channel.capacity)
            .take(if receive.is_random { usize::MAX } else { 1 })
            .map(is_match)
            .collect()
    }

    pub fn has_message(&mut self, channel: Channel, receive: &Receive) -> ExprId {
        let each = self.matching(channel, receive);
        if each.is_empty() { self.length(channel) } else { self.model.exprs.any(&each) }
    }

    /// The values as a channel's fields hold them.
    pub fn message(&mut self, channel: Channel, send: &Send) -> Vec<ExprId> {
        let domains = self.channels[channel.declaration].ty.fields.clone();
        let wrap = |(value, domain)| {
            let value = self.value(value);
            self.model.exprs.wrap(value, domain)
        };
        send.values.iter().zip(domains).map(wrap).collect()
    }

    /// Does an operation on whichever buffered channel the reference names.
    fn on_buffer(
        &mut self,
        reference: &Reference,
        fields: usize,
        operate: impl Fn(&mut Self, Channel),
    ) {
        let mut all = self.candidates(reference, Some(fields));
        all.retain(|channel| channel.capacity > 0);
        let is_only = all.len() == 1;
        for channel in &mut all {
            channel.is_it = if is_only { self.yes } else { self.save(channel.is_it) };
            channel.index = self.save(channel.index);
        }
        all.into_iter().for_each(|channel| self.when(channel.is_it, |this| operate(this, channel)));
    }

    fn resize(&mut self, channel: Channel, change: i32) {
        let (place, length) = (self.length_place(channel), self.length(channel));
        let length = if channel.capacity == 1 {
            self.number((change > 0).into())
        } else {
            self.model.exprs.with_constant(BinaryOp::Add, length, change)
        };
        self.store(place, length);
    }

    /// The first position whose condition is true.
    fn first_position(&mut self, conditions: Vec<ExprId>, otherwise: ExprId) -> ExprId {
        let cases =
            conditions.into_iter().enumerate().map(|(at, it)| (it, self.number(at))).collect();
        let position = self.first_of(cases, otherwise);
        self.save(position)
    }

    pub fn send(&mut self, send: &Send) {
        self.on_buffer(&send.channel, send.values.len(), |this, channel| {
            let message = Vec::from_iter(
                this.message(channel, send).into_iter().map(|value| this.save(value)),
            );
            let mut position = if channel.capacity == 1 { this.no } else { this.length(channel) };
            if send.is_sorted {
                position = this.make_room(channel, &message);
            }
            this.slot(channel, position)
                .into_iter()
                .zip(message)
                .for_each(|(place, value)| this.store(place, value));
            this.resize(channel, 1);
        });
    }

    /// Moves the messages up, from the first that is greater than this one. Returns the gap.
    fn make_room(&mut self, channel: Channel, message: &[ExprId]) -> ExprId {
        let (length, mut greater) = (self.length(channel), Vec::new());
        for position in 0..channel.capacity - 1 {
            let mut cases = vec![(
                self.model.exprs.with_constant(BinaryOp::Le, length, position as i32),
                self.yes,
            )];
            for (old, &new) in self.slot_at(channel, position).into_iter().zip(message) {
                cases.push(
                    [BinaryOp::Ne, BinaryOp::Gt]
                        .map(|op| self.model.exprs.binary(op, old, new))
                        .into(),
                );
            }
            greater.push(self.first_of(cases, self.no));
        }
        let gap = self.first_position(greater, length);
        for position in (1..channel.capacity).rev() {
            let moves = self.model.exprs.with_constant(BinaryOp::Lt, gap, position as i32);
            self.when(moves, |this| this.copy_slot(channel, position - 1, position));
        }
        gap
    }

    fn copy_slot(&mut self, channel: Channel, from: usize, to: usize) {
        let mut values =
            if from < channel.capacity { self.slot_at(channel, from) } else { Vec::new() }
                .into_iter();
        self.slot_at(channel, to)
            .into_iter()
            .for_each(|place| self.store(place, values.next().unwrap_or(self.no)));
    }

    pub fn deliver(&mut self, fields: &[Field], message: &[ExprId]) {
        for (field, &value) in fields.iter().zip(message) {
            if let Field::Store(target) = field {
                self.assign(target, value);
            }
        }
    }

    pub fn receive(&mut self, receive: &Receive) {
        self.on_buffer(&receive.channel, receive.fields.len(), |this, channel| {
            let matching =
                if receive.is_random { this.matching(channel, receive) } else { Vec::new() };
            let taken = this.first_position(matching, this.no);
            let message = this.slot(channel, taken);
            this.deliver(&receive.fields, &message);
            if receive.removes {
                for position in 0..channel.capacity {
                    let moves =
                        this.model.exprs.with_constant(BinaryOp::Le, taken, position as i32);
                    this.when(moves, |this| this.copy_slot(channel, position + 1, position));
                }
                this.resize(channel, -1);
            }
        });
    }

    /// Whether the present process's send meets another's receive, and the message, if it ever can.
    pub fn handshake(
        &mut self,
        send: &Send,
        receiver: usize,
        receive: &Receive,
    ) -> Option<(ExprId, Vec<ExprId>)> {
        let (sender, fields) = (self.me, send.values.len());
        let (mut cases, mut message) = (Vec::new(), vec![self.no; fields]);
        for ours in
            self.candidates(&send.channel, Some(fields)).into_iter().filter(|it| it.capacity == 0)
        {
            let values = self.message(ours, send);
            self.me = Some(receiver);
            if let Some(theirs) = self
                .candidates(&receive.channel, None)
                .into_iter()
                .find(|it| it.declaration == ours.declaration)
            {
                let (is_same, matches) = (
                    self.model.exprs.binary(BinaryOp::Eq, ours.index, theirs.index),
                    self.matches(&receive.fields, &values),
                );
                let wrong =
                    format!("the message has {fields} fields, not {}", receive.fields.len());
                let fits = if fields == receive.fields.len() {
                    self.yes
                } else {
                    self.failure(&wrong, receive.channel.place)
                };
                let meets =
                    self.model.exprs.all(&[ours.is_it, theirs.is_it, is_same, matches, fits]);
                let is_this = if cases.is_empty() { self.yes } else { ours.is_it };
                message
                    .iter_mut()
                    .zip(values)
                    .for_each(|(all, candidate)| *all = self.select(is_this, candidate, *all));
                cases.push(meets);
            }
            self.me = sender;
        }
        Some((self.model.exprs.any(&cases), message)).filter(|it| it.0 != self.no)
    }
}
