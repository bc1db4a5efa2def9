//! The meaning of SLCO, as GPUexplore 3.0 counts it.

use report::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::channels::Channels;
use super::parse::{Class, File, Machine, Message, Object, Statement};
use crate::names::{Resolver, Symbol, declared_twice};
use crate::syntax::{AstId, Name, Node, Parser};
use crate::system::check_transitions;
use crate::{BinaryOp, Domain, Effect, ExprId, Model, Result, Transition};

/// The most pairs of a transition and one that outranks it. Each pair lengthens a guard.
const MAX_OUTRANKINGS: usize = 2_000_000;

/// The receives of each signal on each channel.
type Receivers<'a> = FxHashMap<(usize, i32), Vec<(&'a Site<'a>, &'a Message<'a>)>>;

/// One statement of one machine of one object.
struct Site<'a> {
    object: &'a str,
    step: (usize, i32, i32),
    priority: i32,
    statement: &'a Statement<'a>,
}

struct Lowering<'a> {
    resolver: Resolver<'a>,
    channels: Channels<'a>,
    /// Transitions before priorities apply, each with the priority of each of its moves.
    candidates: Vec<(Transition, Vec<i32>)>,
}

pub fn lower(file: &File, parser: &Parser) -> Result<Model> {
    let mut model = Model::default();
    let mut resolver = Resolver::new(&mut model, parser);
    let (mut sites, mut names) = (Vec::new(), FxHashSet::default());
    for object in &file.objects {
        if !names.insert(object.name.text) {
            return Err(declared_twice(parser.source, &object.name));
        }
        let class = file.classes.iter().find(|class| class.name.text == object.class.text);
        let missing = format!("`{}` is not a class", object.class.text);
        let class = class.ok_or_else(|| parser.source.error(object.class.span.clone(), missing))?;
        declare_variables(&mut resolver, object, class)?;
        for machine in &class.machines {
            sites.extend(declare_machine(&mut resolver, object.name.text, machine)?);
            // A transition has at most two statements.
            check_transitions(sites.len() / 2)?;
        }
    }
    let channels = Channels::declare(file, &mut resolver)?;
    let mut receivers = Receivers::default();
    for site in &sites {
        if let Some(message) = site.statement.message.as_ref().filter(|message| !message.sends) {
            let route = channels.route(site.object, message, &resolver)?;
            receivers.entry(route).or_default().push((site, message));
        }
    }
    let mut lowering = Lowering { resolver, channels, candidates: Vec::new() };
    for site in &sites {
        match &site.statement.message {
            Some(message) => lowering.message(site, message, &receivers)?,
            None => lowering.local(site)?,
        }
    }
    lowering.apply_priorities()?;
    add_short_names(&mut model);
    Ok(model)
}

fn declare_variables(resolver: &mut Resolver, object: &Object, class: &Class) -> Result<()> {
    resolver.enter(vec![format!("{}.", object.name.text)]);
    let is_declared = |name: &Name| class.variables.iter().any(|v| v.name.text == name.text);
    if let Some((name, _)) = object.initial.iter().find(|(name, _)| !is_declared(name)) {
        let message = format!("`{}` has no variable `{}`", class.name.text, name.text);
        return Err(resolver.source.error(name.span.clone(), message));
    }
    for variable in &class.variables {
        let given = object.initial.iter().find(|(name, _)| name.text == variable.name.text);
        resolver
            .declare_variable(variable, given.map_or(&variable.initial, |(_, values)| values))?;
    }
    Ok(())
}

/// A transition of several statements gets a state of its own after each but the last.
fn declare_machine<'a>(
    resolver: &mut Resolver,
    object: &'a str,
    machine: &'a Machine,
) -> Result<Vec<Site<'a>>> {
    let mut between = Vec::new();
    for (number, written) in machine.transitions.iter().enumerate() {
        let name = |index| format!("{}'{number}'{index}", written.from.text);
        between.extend((1..written.statements.len()).map(name));
    }
    let mut states = machine.states.clone();
    states.extend(between.iter().map(|text| Name { text, span: machine.name.span.clone() }));
    let key = format!("{object}.{}", machine.name.text);
    let process = resolver.declare_process(&key, &machine.name, &states, &states[0])?;
    resolver.enter(vec![format!("{key}->"), format!("{object}.")]);
    for variable in &machine.variables {
        resolver.declare_variable(variable, &variable.initial)?;
    }
    let (mut sites, mut unused) = (Vec::<Site>::new(), machine.states.len() as i32..);
    for written in &machine.transitions {
        let mut path = vec![resolver.location(process, &written.from)?];
        path.extend(unused.by_ref().take(written.statements.len() - 1));
        path.push(resolver.location(process, &written.to)?);
        sites.extend(written.statements.iter().zip(path.windows(2)).map(|(statement, ends)| {
            Site {
                object,
                step: (process, ends[0], ends[1]),
                priority: written.priority,
                statement,
            }
        }));
    }
    resolver.model.add_end(process, sites.iter().map(|site| site.step.1));
    Ok(sites)
}

/// Lets properties leave out the object's name where that is not ambiguous.
fn add_short_names(model: &mut Model) {
    let mut short = FxHashMap::default();
    for (key, &symbol) in &model.names {
        if let Some((_, rest)) = key.split_once('.') {
            short
                .entry(rest.to_owned())
                .and_modify(|seen| *seen = Symbol::Ambiguous)
                .or_insert(symbol);
        }
    }
    for (key, symbol) in short {
        model.names.entry(key).or_insert(symbol);
    }
}

impl Lowering<'_> {
    fn enter(&mut self, site: &Site) {
        let machine = &self.resolver.model.processes[site.step.0].name;
        self.resolver.enter(vec![format!("{machine}->"), format!("{}.", site.object)]);
    }

    fn target(&mut self, written: AstId) -> Result<(ExprId, Domain)> {
        if !matches!(self.resolver.ast[written], Node::Path | Node::Indexed(..)) {
            return Err(self.resolver.error(written, "this cannot be assigned"));
        }
        let target = self.resolver.target(written)?;
        let model = &self.resolver.model;
        Ok((target, model.variable_of(model.cells_of(target).start).domain))
    }

    /// A value on its way into a type: any number but 0 is a true Boolean.
    fn convert(&mut self, value: ExprId, domain: Domain) -> ExprId {
        if domain == Domain::BOOLEAN { self.resolver.model.exprs.truth(value) } else { value }
    }

    /// What a variable of a type reads as after `value` is stored in it.
    fn as_stored(&mut self, value: ExprId, domain: Domain) -> ExprId {
        match domain {
            Domain::BYTE => self.resolver.model.exprs.with_constant(BinaryOp::BitAnd, value, 255),
            _ => self.convert(value, domain),
        }
    }

    fn local(&mut self, site: &Site) -> Result<()> {
        self.enter(site);
        let guard = self.resolver.condition(site.statement.guard)?;
        let mut effects = Vec::new();
        for &(target, value) in &site.statement.assignments {
            let ((target, domain), value) =
                (self.target(target)?, self.resolver.expression(value)?);
            effects.push(Effect { target, value: self.convert(value, domain) });
        }
        let (process, from, to) = site.step;
        let label = self.resolver.model.step_label(process, from, to);
        self.add(&[site], site.statement.action.unwrap_or(&label), &[guard], effects);
        Ok(())
    }

    fn message(&mut self, site: &Site, message: &Message, receivers: &Receivers) -> Result<()> {
        self.enter(site);
        let (number, signal) = self.channels.route(site.object, message, &self.resolver)?;
        let link = &self.channels.links[number];
        let (types, lossy, queue, casts) =
            (link.types, link.lossy, link.queue.clone(), link.casts.clone());
        let label = format!("{}.{}", link.name, message.signal.text);
        if !message.sends {
            let Some(queue) = queue else {
                // Checks the names even if nobody ever sends.
                return self.receive(site, message, &casts, &casts).map(drop);
            };
            let head = queue.head(self.resolver.model);
            let (guard, mut effects) = self.receive(site, message, &head[1..], &head[1..])?;
            let model = &mut *self.resolver.model;
            let matches = model.exprs.with_constant(BinaryOp::Eq, head[0], signal);
            let guards = [queue.has_message(model), matches, guard];
            effects.extend(queue.pop(model));
            self.add(&[site], &format!("{label}?"), &guards, effects);
            return Ok(());
        }
        let values = self.resolver.expressions(&message.items)?;
        let values: Vec<_> =
            values.iter().zip(types).map(|(&v, &domain)| self.convert(v, domain)).collect();
        if let Some(queue) = queue {
            let model = &mut *self.resolver.model;
            let fields = [&[model.exprs.constant(signal)], &values[..]].concat();
            let (room, effects) = (queue.has_room(model), queue.push(model, &fields));
            self.add(&[site], &format!("{label}!"), &[room], effects);
            if lossy {
                self.add(&[site], &format!("{label} lost"), &[room], Vec::new());
            }
            return Ok(());
        }
        let seen: Vec<_> =
            values.iter().zip(types).map(|(&v, &domain)| self.as_stored(v, domain)).collect();
        let partners = receivers.get(&(number, signal)).into_iter().flatten();
        for &(partner, received) in partners.filter(|(partner, _)| partner.step.0 != site.step.0) {
            let (guard, stores) = self.receive(partner, received, &seen, &casts)?;
            let mut effects = self.resolver.model.transfer(&values, &casts, &[]);
            effects.splice(casts.len()..casts.len(), stores);
            self.add(&[site, partner], &label, &[guard], effects);
            check_transitions(self.candidates.len())?;
        }
        Ok(())
    }

    /// A receive's guard, which sees the message as `seen`, and its stores, which read `held`.
    fn receive(
        &mut self,
        site: &Site,
        message: &Message,
        seen: &[ExprId],
        held: &[ExprId],
    ) -> Result<(ExprId, Vec<Effect>)> {
        self.enter(site);
        let (mut received, mut effects) = (Vec::new(), Vec::new());
        for (index, &item) in message.items.iter().enumerate() {
            let (target, domain) = self.target(item)?;
            received.push((target, self.as_stored(seen[index], domain)));
            effects.push(Effect { target, value: self.convert(held[index], domain) });
        }
        self.resolver.received = received;
        let guard = self.resolver.condition(site.statement.guard);
        self.resolver.received.clear();
        Ok((guard?, effects))
    }

    fn add(&mut self, sites: &[&Site], label: &str, guards: &[ExprId], effects: Vec<Effect>) {
        let model = &mut *self.resolver.model;
        let steps: Vec<_> = sites.iter().map(|site| site.step).collect();
        let mut transition = model.plain_transition(&steps, label);
        transition.guard = model.exprs.all(guards);
        transition.effects.splice(0..0, effects);
        self.candidates.push((transition, sites.iter().map(|site| site.priority).collect()));
    }

    /// A step waits while one with a lower number could fire from the same state of a machine.
    fn apply_priorities(&mut self) -> Result<()> {
        let model = &mut *self.resolver.model;
        let mut rivals: FxHashMap<ExprId, Vec<(i32, ExprId)>> = FxHashMap::default();
        for (transition, priorities) in &self.candidates {
            let enabling = model.enabling(transition);
            for (part, &priority) in transition.moves.iter().zip(priorities) {
                rivals.entry(part.test).or_default().push((priority, enabling));
            }
        }
        rivals.values_mut().for_each(|rivals| rivals.sort_by_key(|&(priority, _)| priority));
        let mut outrankings = 0;
        for (mut transition, priorities) in self.candidates.drain(..) {
            let mut preferred = Vec::new();
            for (part, &rank) in transition.moves.iter().zip(&priorities) {
                let lower = rivals[&part.test].iter().take_while(|&&(priority, _)| priority < rank);
                preferred.extend(lower.map(|&(_, enabling)| enabling));
            }
            outrankings += preferred.len();
            if outrankings > MAX_OUTRANKINGS {
                return Err(Diagnostic::error(format!(
                    "the model is over the limit of {MAX_OUTRANKINGS} pairs of a transition and one that outranks it"
                )));
            }
            let outranked = model.exprs.any(&preferred);
            let free = model.exprs.not(outranked);
            transition.guard = model.exprs.all(&[free, transition.guard]);
            model.add_transition(transition)?;
        }
        Ok(())
    }
}
