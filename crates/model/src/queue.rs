//! A buffered channel as plain variables.

use crate::{BinaryOp, Domain, Effect, ExprId, Model, Role};

/// A first-in, first-out buffer. Unused cells hold 0, so that equal contents are equal states.
#[derive(Clone, Debug)]
pub(crate) struct Queue {
    capacity: i32,
    length: ExprId,
    /// One array variable for each part of a message.
    fields: Vec<usize>,
}

impl Queue {
    pub fn new(
        model: &mut Model,
        name: &str,
        fields: &[(String, Domain)],
        capacity: usize,
    ) -> Queue {
        let domain = Domain::counting(capacity + 1);
        let length = model.add_cell(format!("{name}.length"), domain, Role::Scalar);
        let fields = fields.iter().map(|(suffix, domain)| {
            model.add_variable(format!("{name}{suffix}"), *domain, Role::Array, &vec![0; capacity])
        });
        Queue { capacity: capacity as i32, length, fields: fields.collect() }
    }

    pub fn has_room(&self, model: &mut Model) -> ExprId {
        model.exprs.with_constant(BinaryOp::Lt, self.length, self.capacity)
    }

    pub fn has_message(&self, model: &mut Model) -> ExprId {
        model.exprs.with_constant(BinaryOp::Gt, self.length, 0)
    }

    /// The parts of the oldest message.
    pub fn head(&self, model: &mut Model) -> Vec<ExprId> {
        let zero = model.exprs.constant(0);
        self.fields.iter().map(|&field| model.element(field, zero)).collect()
    }

    pub fn push(&self, model: &mut Model, values: &[ExprId]) -> Vec<Effect> {
        let parts = self.fields.iter().zip(values);
        let mut effects: Vec<Effect> = parts
            .map(|(&field, &value)| Effect { target: model.element(field, self.length), value })
            .collect();
        effects.push(self.change_length(model, 1));
        effects
    }

    pub fn pop(&self, model: &mut Model) -> Vec<Effect> {
        let mut effects = Vec::new();
        for &field in &self.fields {
            let indices: Vec<_> = (0..self.capacity).map(|i| model.exprs.constant(i)).collect();
            let cells: Vec<_> = indices.iter().map(|&index| model.element(field, index)).collect();
            let values = cells[1..].iter().copied().chain([indices[0]]);
            effects
                .extend(cells.iter().zip(values).map(|(&target, value)| Effect { target, value }));
        }
        effects.push(self.change_length(model, -1));
        effects
    }

    fn change_length(&self, model: &mut Model, by: i32) -> Effect {
        Effect {
            target: self.length,
            value: model.exprs.with_constant(BinaryOp::Add, self.length, by),
        }
    }
}
