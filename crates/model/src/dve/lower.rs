//! The meaning of DVE, as the code that DiVinE compiles for LTSmin has it.

use rustc_hash::FxHashMap;

use super::parse;
use crate::names::{Resolver, Symbol, declared_twice};
use crate::queue::Queue;
use crate::syntax::Parser;
use crate::{Assertion, Domain, Edge, Effect, ExprId, Model, Observer, Result, Role};

/// One process's transition, with its names resolved.
struct Half {
    step: (usize, i32, i32),
    committed: bool,
    guard: ExprId,
    items: Vec<ExprId>,
    effects: Vec<Effect>,
}

#[derive(Default)]
struct Channel<'a> {
    name: &'a str,
    /// How many values a message has. On an untyped channel the first use decides.
    arity: Option<usize>,
    queue: Option<Queue>,
    /// On a typed rendezvous channel, the cells that the values pass through.
    casts: Vec<ExprId>,
    senders: Vec<Half>,
    receivers: Vec<Half>,
}

struct Lowering<'a> {
    resolver: Resolver<'a>,
    channels: Vec<Channel<'a>>,
    channel_numbers: FxHashMap<&'a str, usize>,
    committed: Vec<(usize, i32)>,
    none_committed: ExprId,
}

pub fn lower(file: &parse::File, parser: &Parser) -> Result<Model> {
    let mut model = Model::default();
    let mut lowering = Lowering {
        none_committed: model.exprs.constant(1),
        resolver: Resolver::new(&mut model, parser),
        channels: Vec::new(),
        channel_numbers: FxHashMap::default(),
        committed: Vec::new(),
    };
    lowering.declare(file)?;
    let property =
        file.property.as_ref().map(|name| match lowering.resolver.model.names.get(name.text) {
            Some(&Symbol::Process(process)) => Ok(process),
            _ => Err(parser
                .source
                .error(name.span.clone(), format!("`{}` is not a process", name.text))),
        });
    let property = property.transpose()?;
    for (number, process) in file.processes.iter().enumerate() {
        lowering.enter(process);
        lowering.resolver.set_checking(true);
        lowering.assertions(number, process)?;
        if property == Some(number) {
            lowering.observer(number, process)?;
            continue;
        }
        lowering.resolver.set_checking(false);
        if let Some(state) = process.accepting.first() {
            let name = process.name.text;
            let message = format!("`{name}` has accepting states, but is not the property process");
            return Err(parser.source.error(state.span.clone(), message).help(format!(
                "nothing would check them; end the model with `system async property {name};`"
            )));
        }
        let mut sources = Vec::new();
        for written in &process.transitions {
            lowering.transition(number, written)?;
            sources.push(lowering.resolver.location(number, &written.from)?);
        }
        lowering.resolver.model.add_end(number, sources);
    }
    for channel in std::mem::take(&mut lowering.channels) {
        lowering.rendezvous(&channel)?;
    }
    model.transitions.sort_by_key(|transition| transition.moves[0].process);
    Ok(model)
}

impl<'a> Lowering<'a> {
    fn enter(&mut self, process: &parse::Process) {
        self.resolver.enter(vec![format!("{}->", process.name.text), String::new()]);
    }

    fn declare(&mut self, file: &parse::File<'a>) -> Result<()> {
        for variable in &file.variables {
            self.resolver.declare_variable(variable, &variable.initial)?;
        }
        file.channels.iter().try_for_each(|channel| self.declare_channel(channel))?;
        for process in &file.processes {
            self.enter(process);
            let parse::Process { name, states, initial, .. } = process;
            let number = self.resolver.declare_process(name.text, name, states, initial)?;
            for variable in &process.variables {
                self.resolver.declare_variable(variable, &variable.initial)?;
            }
            for state in &process.accepting {
                self.resolver.location(number, state)?;
            }
            for state in &process.committed {
                self.committed.push((number, self.resolver.location(number, state)?));
            }
        }
        let model = &mut *self.resolver.model;
        let tests: Vec<_> =
            self.committed.iter().map(|&(process, at)| model.is_at(process, at)).collect();
        let any_committed = model.exprs.any(&tests);
        self.none_committed = model.exprs.not(any_committed);
        Ok(())
    }

    fn declare_channel(&mut self, written: &parse::Channel<'a>) -> Result<()> {
        let name = written.name.text;
        if self.channel_numbers.insert(name, self.channels.len()).is_some() {
            return Err(declared_twice(self.resolver.source, &written.name));
        }
        let capacity = written.capacity.map_or(Ok(0), |size| self.resolver.length(size, 0))?;
        let types = written.types.as_deref().unwrap_or_default();
        self.resolver.check_room(capacity.max(1) * types.len(), written.name.span.clone())?;
        let mut channel =
            Channel { name, arity: written.types.as_ref().map(Vec::len), ..Channel::default() };
        let model = &mut *self.resolver.model;
        if capacity == 0 {
            let cast = |&domain| model.add_cell(name.to_owned(), domain, Role::Temporary);
            channel.casts = types.iter().map(cast).collect();
        } else if types.is_empty() {
            let message = "a buffered channel needs a type, as in `channel {byte} c[2]`";
            return Err(self.resolver.source.error(written.name.span.clone(), message));
        } else {
            let suffix = |index| if types.len() == 1 { String::new() } else { format!(".{index}") };
            let fields: Vec<_> =
                types.iter().enumerate().map(|(i, &domain)| (suffix(i), domain)).collect();
            channel.queue = Some(Queue::new(model, name, &fields, capacity));
        }
        self.channels.push(channel);
        Ok(())
    }

    fn assertions(&mut self, number: usize, process: &parse::Process) -> Result<()> {
        for (state, written) in &process.assertions {
            let location = self.resolver.location(number, state)?;
            let claim = self.resolver.expression(*written)?;
            let (text, owner) = (self.resolver.text(*written), process.name.text);
            let message = format!("the assertion `{text}` of {owner}.{} is false", state.text);
            let model = &mut *self.resolver.model;
            let there = model.is_at(number, location);
            let elsewhere = model.exprs.not(there);
            let condition = model.exprs.any(&[elsewhere, claim]);
            model.assertions.push(Assertion { condition, message });
        }
        Ok(())
    }

    fn observer(&mut self, number: usize, process: &parse::Process) -> Result<()> {
        if process.accepting.is_empty() && process.assertions.is_empty() {
            let message = "the property process has no accepting state, so it checks nothing";
            let error = self.resolver.source.error(process.name.span.clone(), message);
            return Err(error.help("list its accepting states after `accept`"));
        }
        let mut edges = Vec::new();
        for written in &process.transitions {
            if written.sync.is_some() || !written.effects.is_empty() {
                let message = "a property process may have guards, but no `sync` or `effect`";
                return Err(self.resolver.source.error(written.from.span.clone(), message));
            }
            let Half { step: (_, from, to), guard, .. } = self.half(number, written)?;
            edges.push(Edge { from, to, guard });
        }
        let mut accepting = Vec::new();
        for state in &process.accepting {
            let location = self.resolver.location(number, state)?;
            accepting.push(self.resolver.model.is_at(number, location));
        }
        let accepting = self.resolver.model.exprs.any(&accepting);
        let name = &self.resolver.model.processes[number].name;
        let complaint = format!("the property process {name} accepts this run");
        self.resolver.model.observe(Observer {
            bounds_search: false,
            complaint,
            process: number,
            edges,
            accepting,
            fairness: None,
            stutter_invariant: false,
        });
        Ok(())
    }

    fn half(&mut self, process: usize, written: &parse::Transition) -> Result<Half> {
        let resolver = &mut self.resolver;
        let from = resolver.location(process, &written.from)?;
        let step = (process, from, resolver.location(process, &written.to)?);
        let guard = resolver.condition(written.guard)?;
        let items = match &written.sync {
            Some(sync) if sync.sends => resolver.expressions(&sync.items)?,
            Some(sync) => {
                sync.items.iter().map(|&item| resolver.target(item)).collect::<Result<_>>()?
            }
            None => Vec::new(),
        };
        let mut effects = Vec::new();
        for &(target, value) in &written.effects {
            effects.push(Effect {
                target: resolver.target(target)?,
                value: resolver.expression(value)?,
            });
        }
        Ok(Half {
            step,
            committed: self.committed.contains(&(process, from)),
            guard,
            items,
            effects,
        })
    }

    fn transition(&mut self, process: usize, written: &parse::Transition) -> Result<()> {
        let half = self.half(process, written)?;
        let Some(sync) = &written.sync else {
            let label = self.resolver.model.step_label(process, half.step.1, half.step.2);
            return self.add(&[&half], &label, &[], Vec::new());
        };
        let error = |message| self.resolver.source.error(sync.channel.span.clone(), message);
        let name = sync.channel.text;
        let Some(&number) = self.channel_numbers.get(name) else {
            return Err(error(format!("`{name}` is not a channel")));
        };
        let channel = &mut self.channels[number];
        let (arity, given) = (*channel.arity.get_or_insert(half.items.len()), half.items.len());
        if arity != given {
            return Err(error(format!("`{name}` carries {arity} values, but here it has {given}")));
        }
        let model = &mut *self.resolver.model;
        let Some(queue) = &channel.queue else {
            if sync.sends { &mut channel.senders } else { &mut channel.receivers }.push(half);
            return Ok(());
        };
        let (ready, exchange) = if sync.sends {
            (queue.has_room(model), queue.push(model, &half.items))
        } else {
            let parts = half.items.iter().zip(queue.head(model));
            let reads = parts.map(|(&target, value)| Effect { target, value });
            (queue.has_message(model), reads.chain(queue.pop(model)).collect())
        };
        self.add(
            &[&half],
            &format!("{name}{}", if sync.sends { '!' } else { '?' }),
            &[ready],
            exchange,
        )
    }

    fn rendezvous(&mut self, channel: &Channel) -> Result<()> {
        let model = &mut *self.resolver.model;
        let mut casts = channel.casts.clone();
        if let Some(arity @ 2..) = channel.arity {
            let cast = || model.add_cell(channel.name.to_owned(), Domain::INT, Role::Temporary);
            casts.resize_with(arity, cast);
        }
        let never = model.exprs.constant(0);
        for half in channel.senders.iter().chain(&channel.receivers) {
            // A guard that goes wrong is a fault whether or not a partner is ready.
            if self.resolver.model.exprs.can_fault(half.guard) {
                self.add(&[half], channel.name, &[never], Vec::new())?;
            }
        }
        for sender in &channel.senders {
            for receiver in &channel.receivers {
                if sender.step.0 == receiver.step.0 || sender.committed != receiver.committed {
                    continue;
                }
                let exchange = match (&sender.items[..], &receiver.items[..]) {
                    (&[value], &[target]) if casts.is_empty() => vec![Effect { target, value }],
                    (values, targets) => self.resolver.model.transfer(values, &casts, targets),
                };
                self.add(&[sender, receiver], channel.name, &[], exchange)?;
            }
        }
        Ok(())
    }

    /// The message passes in the source state; then come the locations, the receiver, the sender.
    fn add(
        &mut self,
        halves: &[&Half],
        label: &str,
        ready: &[ExprId],
        mut effects: Vec<Effect>,
    ) -> Result<()> {
        let model = &mut *self.resolver.model;
        let steps: Vec<_> = halves.iter().map(|half| half.step).collect();
        let mut transition = model.plain_transition(&steps, label);
        let allowed = (!halves[0].committed).then_some(self.none_committed);
        let guards = halves.iter().map(|half| half.guard);
        let conditions: Vec<_> =
            allowed.into_iter().chain(guards).chain(ready.iter().copied()).collect();
        transition.guard = model.exprs.all(&conditions);
        effects.append(&mut transition.effects);
        effects.extend(halves.iter().rev().flat_map(|half| &half.effects));
        transition.effects = effects;
        model.add_transition(transition)
    }
}
