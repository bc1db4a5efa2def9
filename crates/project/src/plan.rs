//! From rules and recordings to the launches that one kernel is verified for.

use host::{Description, Example};
use report::Diagnostic;
use serde::{Deserialize, Serialize};
use verify::{Fit, Instance, Options, Sizes};

use crate::Config;
use crate::recordings::Recorded;
use crate::rule::{Extent, Item, Rule, Settings};

type Result<T> = std::result::Result<T, Diagnostic>;

/// One launch to verify.
#[derive(Clone)]
pub struct Launch {
    pub options: Options,
    /// What a recording or a capture says of it.
    pub recorded: Option<Description>,
    /// Whether that is a capture.
    pub is_captured: bool,
    /// The line that gave it.
    pub place: Option<String>,
    /// What went into its assumptions.
    pub items: Vec<Item>,
}

/// Which of the user's items applied to a kernel.
#[derive(Default, Serialize, Deserialize)]
pub struct Usage {
    pub applied: Vec<Item>,
    /// Those that did not, each with the reason.
    pub foreign: Vec<(Item, String)>,
    /// What the kernel has, as a note for those.
    pub names: String,
}

pub struct Planner<'p> {
    pub instance: &'p Instance,
    pub config: &'p Config,
    /// The options from the command line, without what `flags` holds.
    pub base: &'p Options,
    pub flags: &'p Settings,
    pub usage: Usage,
}

impl Planner<'_> {
    /// The distinct launches among some that Python made, under the rules' assumptions.
    pub fn captured(&mut self, rules: &[&Rule], examples: &[&Example]) -> Result<Vec<Launch>> {
        let mut layers = Vec::new();
        for rule in rules {
            layers.extend(self.selects(&rule.settings)?.then_some(&rule.settings));
        }
        layers.push(self.flags);
        let (described, plain) = (self.launch(&layers, true)?, self.launch(&layers, false)?);
        let (mut launches, mut seen) = (Vec::new(), Vec::new());
        for example in examples {
            // The line is left out, so that the cache outlives edits above it.
            let description = Description { place: None, ..self.instance.example(example) };
            // An example that leaves its grid open takes the rules' sizes and arguments too.
            let base = if description.lacks_grid { &described } else { &plain };
            if !seen.contains(&description) {
                seen.push(description.clone());
                let (place, recorded) = (example.place.clone(), Some(description));
                let mut launch = Launch { place, recorded, is_captured: true, ..base.clone() };
                // Where a program made the launch, how it passes its arrays is known.
                launch.options.in_place &= launch.place.is_none();
                launches.push(launch);
            }
        }
        Ok(launches)
    }

    /// The recorded launches and the listed ones; else the one that the rules describe.
    pub fn launches(&mut self, rules: &[&Rule], recorded: &[Recorded<'_>]) -> Result<Vec<Launch>> {
        let (mut layers, mut listed) = (Vec::new(), Vec::new());
        for rule in rules {
            if self.selects(&rule.settings)? {
                layers.push(&rule.settings);
                let mut selected = Vec::new();
                for launch in &rule.launches {
                    selected.extend(self.selects(launch)?.then_some(launch));
                }
                listed = if selected.is_empty() { listed } else { selected };
            }
        }
        let mut launches = Vec::new();
        for &entry in &listed {
            launches.push(self.launch(&[&layers[..], &[entry, self.flags]].concat(), true)?);
        }
        layers.push(self.flags);
        if listed.is_empty() {
            // This also finds which sizes and arguments apply, where a recording replaces them.
            let described = self.launch(&layers, true)?;
            launches.extend(recorded.is_empty().then_some(described));
        }
        for recorded in recorded {
            recorded.check_signature(self.instance)?;
            for made in &recorded.kernel.launches {
                let mut launch = self.launch(&layers, false)?;
                let Options { block, grid, cluster, .. } = &mut launch.options;
                (*block, *grid, *cluster) = (None, None, None);
                let place = recorded.place(made);
                let description = self.instance.recorded(made, place.clone());
                launches.push(Launch { place: Some(place), recorded: Some(description), ..launch });
            }
        }
        Ok(launches)
    }

    /// Whether a text applies, and then whether it is true, if the template's arguments say.
    fn fit(&mut self, item: &Item, text: &str, options: &Options) -> Result<Option<Option<bool>>> {
        let fit = self.instance.fit(text, options).map_err(|error| match item.span {
            Some(_) => self.config.error(item, error.message()),
            None => error,
        });
        match fit? {
            Fit::Applies(truth) => Ok(Some(truth)),
            Fit::Foreign(error) => {
                self.note(item, Some(error.message().to_owned()));
                Ok(None)
            }
        }
    }

    /// Notes that an item applies, or why it does not.
    fn note(&mut self, item: &Item, failure: Option<String>) {
        match failure {
            None => self.usage.applied.push(item.clone()),
            Some(reason) => self.usage.foreign.push((item.clone(), reason)),
        }
    }

    fn selects(&mut self, settings: &Settings) -> Result<bool> {
        let Some(when) = &settings.when else { return Ok(true) };
        match self.fit(when, &when.text, &Options::default())? {
            Some(None) => {
                Err(self.config.error(when, "`when` must depend only on template parameters"))
            }
            Some(Some(truth)) => {
                self.note(when, (!truth).then(|| "this is true of no kernel".to_owned()));
                Ok(truth)
            }
            None => Ok(false),
        }
    }

    /// Later layers win. Without `sized`, only their assumptions and aliases count.
    fn launch(&mut self, layers: &[&Settings], sized: bool) -> Result<Launch> {
        let place = layers.iter().rev().find_map(|layer| layer.place.clone());
        let mut launch = Launch {
            options: self.base.clone(),
            recorded: None,
            is_captured: false,
            place,
            items: Vec::new(),
        };
        // A number that is given for other kernels' parameter may be used in expressions.
        for argument in layers.iter().rev().flat_map(|layer| layer.arguments.iter().rev()) {
            let plain = argument.names.iter().filter(|name| !name.is_glob() && name.span.is_some());
            let constant = |name: &Item| Some((name.text.clone(), argument.value.parse().ok()?));
            launch.options.names.constants.extend(plain.filter_map(constant).filter(|_| sized));
        }
        if sized {
            self.sizes(layers, &mut launch)?;
            self.arguments(layers, &mut launch)?;
        }
        for item in layers.iter().flat_map(|layer| &layer.assumptions) {
            if self.fit(item, &item.text, &launch.options)?.is_some() {
                self.note(item, None);
                launch.options.assumptions.push(item.text.clone());
                launch.items.push(item.clone());
            }
        }
        launch.options.allowed.extend(layers.iter().flat_map(|layer| &layer.allowed));
        for item in layers.iter().flat_map(|layer| &layer.aliases) {
            let (name, other) = item.text.split_once('=').unwrap_or_default();
            let names = [name, other].map(|name| name.trim().to_owned());
            let lacking = names.iter().find(|name| !self.instance.has_pointer(name));
            self.note(item, lacking.map(|name| format!("unknown pointer `{name}`")));
            launch.options.aliases.extend(lacking.is_none().then(|| names.clone().into()));
        }
        for item in layers.iter().rev().flat_map(|layer| &layer.sizes) {
            let (array, bytes) = item.text.split_once('=').unwrap_or_default();
            if !self.instance.has_pointer(array) || array.contains(['+', '-']) {
                self.note(item, Some(format!("unknown pointer `{array}`")));
            } else if self.fit(item, bytes, &launch.options)?.is_some() {
                self.note(item, None);
                if launch.options.sizes.iter().all(|given| given.0 != array) {
                    launch.options.sizes.push((array.to_owned(), bytes.to_owned()));
                    launch.items.push(item.clone());
                }
            }
        }
        for (item, shape) in layers.iter().rev().flat_map(|layer| &layer.boxes) {
            let known = self.instance.has_array(&item.text);
            self.note(item, (!known).then(|| format!("unknown tensor map `{}`", item.text)));
            if known && launch.options.boxes.iter().all(|given| given.0 != item.text) {
                launch.options.boxes.push((item.text.clone(), shape.clone()));
            }
        }
        // Only the numbers that are used are kept, so that the cache outlives edits of the others.
        let Options { names, assumptions, sizes, .. } = &mut launch.options;
        let texts = assumptions.iter().chain(sizes.iter().map(|size| &size.1));
        names.constants.retain(|constant| texts.clone().any(|text| text.contains(&constant.0)));
        Ok(launch)
    }

    fn sizes(&mut self, layers: &[&Settings], launch: &mut Launch) -> Result<()> {
        launch.options.shared_bytes = layers.iter().rev().find_map(|layer| layer.shared);
        let cluster = layers.iter().rev().find_map(|layer| layer.cluster);
        launch.options.cluster = launch.options.cluster.or(cluster);
        for layer in layers.iter().rev() {
            let block =
                self.extent("blockDim", layer.block.as_ref(), launch.options.block, launch)?;
            let grid = self.extent("gridDim", layer.grid.as_ref(), launch.options.grid, launch)?;
            (launch.options.block, launch.options.grid) = (block, grid);
        }
        Ok(())
    }

    /// The sizes that were chosen already, else these if they apply.
    fn extent(
        &mut self,
        stem: &str,
        extent: Option<&Extent>,
        chosen: Option<Sizes>,
        launch: &mut Launch,
    ) -> Result<Option<Sizes>> {
        let Some(Extent(items)) = extent else { return Ok(chosen) };
        let (mut sizes, mut equations) = ([Some(1); 3], Vec::new());
        for ((item, size), axis) in items.iter().zip(&mut sizes).zip(kernel::AXES) {
            *size = item.text.parse().ok();
            if size.is_none() && item.text != "*" {
                if self.fit(item, &item.text, &launch.options)?.is_none() {
                    return Ok(chosen);
                }
                equations.push(equation(&format!("{stem}.{axis}"), &item.text));
            }
            self.note(item, None);
        }
        if chosen.is_none() {
            launch.options.assumptions.extend(equations);
            launch.items.extend(items.iter().cloned());
        }
        Ok(chosen.or(Some(sizes)))
    }

    fn arguments(&mut self, layers: &[&Settings], launch: &mut Launch) -> Result<()> {
        let (integers, mut values) =
            (self.instance.integers(), Vec::<(&str, String, &Item)>::new());
        for argument in layers.iter().flat_map(|layer| &layer.arguments) {
            for item in &argument.names {
                let mut names: Vec<&str> =
                    integers.iter().map(|name| &**name).filter(|name| item.matches(name)).collect();
                // A lone name may also be a pointer, a variable or an element.
                let lone = argument.names.len() == 1 && !item.text.contains(['*', '?']);
                if names.is_empty()
                    && lone
                    && self.fit(item, &item.text, &Options::default())?.is_some()
                {
                    names.push(&item.text);
                }
                if names.is_empty() {
                    self.note(item, Some(format!("unknown parameter `{}`", item.text)));
                }
                for name in names {
                    let text = equation(name, &argument.value);
                    if self.fit(item, &text, &launch.options)?.is_some() {
                        self.note(item, None);
                        // Two flags that disagree are a contradiction, and not a correction.
                        values.retain(|known| known.0 != name || known.2.span.is_none());
                        values.push((name, text, item));
                    }
                }
            }
        }
        let all: Vec<&str> = values.iter().map(|value| &*value.1).collect();
        launch.options.assumptions.extend((!all.is_empty()).then(|| all.join(" && ")));
        launch.items.extend(values.iter().map(|value| value.2.clone()));
        Ok(())
    }
}

fn equation(name: &str, value: &str) -> String {
    let loose = value.contains(['|', '&', '^', '=', '<', '>']);
    if loose { format!("{name} == ({value})") } else { format!("{name} == {value}") }
}
