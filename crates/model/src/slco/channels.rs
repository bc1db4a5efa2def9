//! SLCO's channels, as one-way links between ports.

use rustc_hash::FxHashMap;

use super::parse::{File, Message};
use crate::names::Resolver;
use crate::queue::Queue;
use crate::{Domain, ExprId, Result, Role};

/// One direction of a channel.
pub struct Link<'a> {
    pub name: &'a str,
    pub types: &'a [Domain],
    pub lossy: bool,
    /// The buffer, whose first field is the signal. A synchronous link has none.
    pub queue: Option<Queue>,
    /// On a synchronous link, the cells that the values pass through.
    pub casts: Vec<ExprId>,
}

pub struct Channels<'a> {
    pub links: Vec<Link<'a>>,
    /// The link for each object, port and direction (true for sending).
    by_port: FxHashMap<(&'a str, &'a str, bool), usize>,
    signals: FxHashMap<&'a str, i32>,
}

impl<'a> Channels<'a> {
    pub fn declare(file: &'a File<'a>, resolver: &mut Resolver) -> Result<Channels<'a>> {
        let mut signals = FxHashMap::default();
        let machines = file.classes.iter().flat_map(|class| &class.machines);
        let statements =
            machines.flat_map(|machine| &machine.transitions).flat_map(|t| &t.statements);
        for message in statements.filter_map(|statement| statement.message.as_ref()) {
            let number = signals.len() as i32;
            signals.entry(message.signal.text).or_insert(number);
        }
        let (mut links, mut by_port) = (Vec::new(), FxHashMap::default());
        for channel in &file.channels {
            let [first, second] = &channel.ends;
            for (from, to) in
                [(first, second), (second, first)].into_iter().take(1 + channel.both_ways as usize)
            {
                for ((object, port), sends) in [(from, true), (to, false)] {
                    let class = file
                        .objects
                        .iter()
                        .find(|o| o.name.text == object.text)
                        .map(|o| o.class.text);
                    let class =
                        file.classes.iter().find(|written| Some(written.name.text) == class);
                    let problem = if class
                        .is_none_or(|class| class.ports.iter().all(|p| p.text != port.text))
                    {
                        "is not a port"
                    } else if by_port.insert((object.text, port.text, sends), links.len()).is_some()
                    {
                        "already has a channel"
                    } else {
                        continue;
                    };
                    let message = format!("`{}.{}` {problem}", object.text, port.text);
                    return Err(resolver.source.error(object.span.start..port.span.end, message));
                }
                let (name, types) = (channel.name.text, &channel.types[..]);
                resolver
                    .check_room(channel.capacity * (types.len() + 1), channel.name.span.clone())?;
                let mut link =
                    Link { name, types, lossy: channel.lossy, queue: None, casts: Vec::new() };
                if channel.capacity == 0 {
                    let cast =
                        |&domain| resolver.model.add_cell(name.to_owned(), domain, Role::Temporary);
                    link.casts = types.iter().map(cast).collect();
                } else {
                    let mut fields = vec![(".signal".to_owned(), Domain::counting(signals.len()))];
                    fields.extend(
                        types.iter().enumerate().map(|(i, &domain)| (format!(".{i}"), domain)),
                    );
                    let name = if channel.both_ways {
                        format!("{name}.to_{}", to.0.text)
                    } else {
                        name.to_owned()
                    };
                    link.queue = Some(Queue::new(resolver.model, &name, &fields, channel.capacity));
                }
                links.push(link);
            }
        }
        Ok(Channels { links, by_port, signals })
    }

    /// The link that a message of this object travels on, and the number of its signal.
    pub fn route(
        &self,
        object: &str,
        message: &Message,
        resolver: &Resolver,
    ) -> Result<(usize, i32)> {
        let port = &message.port;
        let error = |text| resolver.source.error(port.span.clone(), text);
        let Some(&link) = self.by_port.get(&(object, port.text, message.sends)) else {
            let direction = if message.sends { "from" } else { "to" };
            return Err(error(format!("no channel leads {direction} `{object}.{}`", port.text)));
        };
        let (name, arity, given) =
            (self.links[link].name, self.links[link].types.len(), message.items.len());
        if arity != given {
            return Err(error(format!("`{name}` carries {arity} values, but here it has {given}")));
        }
        Ok((link, self.signals[message.signal.text]))
    }
}
