//! From files to a [`Program`]: modules, their units, and instantiation.
//!
//! Each `INSTANCE` makes a copy of its module's definitions. A definition that stands where locals
//! are in scope, as in an instance with parameters, takes those as hidden parameters.

pub mod config;
mod expression;
mod library;
mod reference;
mod syntax;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use report::{Diagnostic, Source};
use rustc_hash::FxHashMap;
use tree_sitter::Node;

use crate::expr::{Definition, Expr, Kind, Level, Place, Program};
use syntax::{File, parts};

type Result<T> = std::result::Result<T, Diagnostic>;

#[derive(Clone)]
pub enum Entry {
    Definition(usize),
    Instance(Rc<Instance>),
    /// A theorem that cannot be evaluated.
    Fact,
}

pub struct Instance {
    hidden: usize,
    parameters: Vec<usize>,
    scope: Scope,
}

pub type Scope = FxHashMap<String, Entry>;

/// What a module gives to those that extend it.
#[derive(Default)]
struct Exports {
    definitions: Scope,
    parameters: Scope,
}

#[derive(Clone)]
struct Local {
    /// Empty where the text cannot name it.
    name: String,
    /// How many arguments each of its parameters takes.
    parameters: Vec<usize>,
}

/// The text that is being read, and what its names mean.
#[derive(Clone)]
struct Context {
    file: Rc<File>,
    module: String,
    scope: Scope,
    locals: Vec<Local>,
    /// The number of the instantiation. The root's is 0.
    copy: u32,
}

/// One copy of a module and of those that it extends.
#[derive(Default)]
struct Instantiation {
    /// Where the `INSTANCE` stands, and its node's place. The root has none.
    site: Option<(Context, Place)>,
    /// The substitutions that `WITH` gives and that no declaration has taken yet.
    substitutions: FxHashMap<String, (std::ops::Range<usize>, Place)>,
    modules: FxHashMap<String, Rc<Exports>>,
    number: u32,
    /// The root's variables that one of this copy's simply stands for.
    aliased: Vec<usize>,
}

pub struct Reader {
    pub program: Program,
    folders: Vec<PathBuf>,
    /// Each module's file.
    files: FxHashMap<String, Rc<File>>,
    /// The standard modules have no parameters, so one copy serves all.
    standard: FxHashMap<String, Rc<Exports>>,
    /// The modules that are being read, to find cycles.
    open: Vec<String>,
    /// Labelled expressions, by their definition's place and their label.
    labels: FxHashMap<(usize, String), Expr>,
    /// The labels met in the definition that is being read, each with how many locals it sees.
    new_labels: Vec<(String, usize, Expr)>,
}

impl Reader {
    pub fn new(program: Program, folders: Vec<PathBuf>) -> Reader {
        let (files, standard, open, labels, new_labels) = Default::default();
        Reader { program, folders, files, standard, open, labels, new_labels }
    }

    /// Returns every name that the root module can use.
    pub fn read_root(&mut self, path: &Path) -> Result<Scope> {
        let file = self.parse(Source::read(path)?, false)?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let module = file.module(&stem).or_else(|| file.modules().into_iter().next());
        let module = module.expect("parsing found a module");
        Ok(self.module(&file, module, &mut Instantiation::default())?.1)
    }

    fn parse(&mut self, source: Source, is_standard: bool) -> Result<Rc<File>> {
        let file = Rc::new(File::parse(&source, self.program.sources.len() as u32, is_standard)?);
        self.program.sources.push(source);
        file.intern_names(&self.program.names);
        for module in file.modules() {
            self.files.entry(file.name_of(module).to_owned()).or_insert_with(|| file.clone());
        }
        Ok(file)
    }

    /// A file of the user's comes before the library's, unless it has a standard module's name.
    fn find(&mut self, name: &str, place: Place) -> Result<Rc<File>> {
        if let Some(file) = self.files.get(name) {
            return Ok(file.clone());
        }
        let mut paths = self.folders.iter().map(|folder| folder.join(format!("{name}.tla")));
        let path = paths.find(|path| path.is_file()).filter(|_| !library::is_standard(name));
        match (path, library::text(name)) {
            (Some(path), _) => self.parse(Source::read(&path)?, false)?,
            (None, Some(text)) => self.parse(Source::new(format!("{name}.tla"), text), true)?,
            (None, None) => {
                let error = self.program.error(place, format!("there is no module `{name}`"));
                return Err(error.help(format!(
                    "put {name}.tla beside the specification, or name its folder with --library"
                )));
            }
        };
        let missing = || self.program.error(place, format!("{name}.tla has no module `{name}`"));
        self.files.get(name).cloned().ok_or_else(missing)
    }

    fn import(
        &mut self,
        name: &str,
        place: Place,
        copy: &mut Instantiation,
    ) -> Result<Rc<Exports>> {
        if let Some(exports) = copy.modules.get(name).or(self.standard.get(name)) {
            return Ok(exports.clone());
        }
        if self.open.iter().any(|open| open == name) {
            return Err(self
                .program
                .error(place, format!("the module `{name}` depends on itself")));
        }
        let file = self.find(name, place)?;
        let node = file.module(name).expect("the file was listed under this module");
        let mut fresh = Instantiation::default();
        let exports = self.module(&file, node, if file.is_standard { &mut fresh } else { copy })?.0;
        let modules = if file.is_standard { &mut self.standard } else { &mut copy.modules };
        Ok(modules.entry(name.to_owned()).or_insert(Rc::new(exports)).clone())
    }

    fn module(
        &mut self,
        file: &Rc<File>,
        node: Node,
        copy: &mut Instantiation,
    ) -> Result<(Exports, Scope)> {
        let outer = copy.site.iter().flat_map(|(site, _)| &site.locals);
        let mut context = Context {
            file: file.clone(),
            module: file.name_of(node).to_owned(),
            scope: Scope::default(),
            copy: copy.number,
            locals: outer.map(|local| Local { name: String::new(), ..local.clone() }).collect(),
        };
        // A module within another sees what stands before the place where it is used.
        if let Some((site, _)) = &copy.site
            && node.parent().is_some_and(|parent| parent.kind() == "module")
        {
            context.scope = site.scope.clone();
        }
        self.open.push(context.module.clone());
        let mut exports = Exports::default();
        for unit in parts(node) {
            self.unit(&mut context, unit, copy, &mut exports)?;
        }
        self.open.pop();
        self.check_defined(&context, node)?;
        Ok((exports, context.scope))
    }

    fn unit(
        &mut self,
        c: &mut Context,
        node: Node,
        copy: &mut Instantiation,
        exports: &mut Exports,
    ) -> Result<()> {
        match node.kind() {
            "extends" => {
                for name in parts(node) {
                    let extended = self.import(c.file.text(name), c.file.place(name), copy)?;
                    exports.definitions.extend(extended.definitions.clone());
                    exports.parameters.extend(extended.parameters.clone());
                    let all = extended.definitions.iter().chain(&extended.parameters);
                    self.include(c, name, all)?;
                }
            }
            "variable_declaration" | "constant_declaration" => {
                for declared in parts(node) {
                    let is_variable = node.kind() == "variable_declaration";
                    let (name, entry) = self.parameter(c, declared, is_variable, copy)?;
                    exports.parameters.insert(name, entry);
                }
            }
            "local_definition" => _ = self.definition(c, parts(node)[0])?,
            "assumption" | "theorem" => exports.definitions.extend(self.statement(c, node, copy)?),
            _ => exports.definitions.extend(self.definition(c, node)?),
        }
        Ok(())
    }

    /// Brings another module's names into scope.
    fn include<'a>(
        &self,
        c: &mut Context,
        at: Node,
        entries: impl Iterator<Item = (&'a String, &'a Entry)>,
    ) -> Result<()> {
        for (name, entry) in entries {
            match (c.scope.get(name), entry) {
                (Some(&Entry::Definition(old)), &Entry::Definition(new)) => {
                    let [old, new] = [old, new].map(|id| &self.program.definitions[id]);
                    if old.parameters != new.parameters && !old.is_standard && !new.is_standard {
                        return Err(self.error(c, at, format!("this defines `{name}` again")));
                    }
                    if old.is_standard && !new.is_standard {
                        c.scope.insert(name.clone(), entry.clone());
                    }
                }
                (Some(_), _) => {}
                (None, _) => _ = c.scope.insert(name.clone(), entry.clone()),
            }
        }
        Ok(())
    }

    /// Declares a constant or a variable, which in an instance stands for its substitute.
    fn parameter(
        &mut self,
        c: &mut Context,
        node: Node,
        is_variable: bool,
        copy: &mut Instantiation,
    ) -> Result<(String, Entry)> {
        let Local { name, parameters } = c.file.declared(node);
        let id = self.declare(c, &name, node, parameters.clone())?;
        self.program.definitions[id].body = match &mut copy.site {
            None if is_variable => {
                self.program.variables.push(name.clone());
                let variable = Kind::Variable(self.program.variables.len() - 1);
                Some(Expr::new(variable, Vec::new(), c.file.place(node)))
            }
            None => None,
            Some((site, place)) => {
                let (file, depth) = (site.file.clone(), site.locals.len());
                site.locals.extend(parameters.iter().map(|_| Local::hidden()));
                let args = (0..parameters.len() as u32)
                    .rev()
                    .map(|it| Expr::new(Kind::Local(it), Vec::new(), *place));
                let body = match copy.substitutions.remove(&name) {
                    Some((bytes, _)) => {
                        let given = file.substitute_at(bytes);
                        if parameters.is_empty() {
                            self.expression(site, given)
                        } else {
                            self.operator_applied(site, given, args.collect())
                        }
                    }
                    None => self.named(site, &name, *place, args.collect()).map_err(|error| {
                        error.help(format!(
                            "`{}` declares it; give it a substitute after WITH",
                            c.module
                        ))
                    }),
                };
                site.locals.truncate(depth);
                Some(if is_variable { self.substitute(body?, copy) } else { body? })
            }
        };
        Ok((name, Entry::Definition(id)))
    }

    /// `ENABLED` in an instance ranges over that module's own variables, not over their substitutes.
    /// The two are the same for a variable that has one of the root's to itself.
    fn substitute(&mut self, expr: Expr, copy: &mut Instantiation) -> Expr {
        let place = expr.place;
        if let Kind::Call(id) = expr.kind
            && let Some(Kind::Variable(variable)) =
                self.program.definitions[id].body.as_ref().map(|it| it.kind)
            && !copy.aliased.contains(&variable)
        {
            copy.aliased.push(variable);
            return Expr::new(Kind::Variable(variable), Vec::new(), place);
        }
        self.program.substitutes += 1;
        Expr::new(
            Kind::Substitute { number: self.program.substitutes - 1, copy: copy.number },
            vec![expr],
            place,
        )
    }

    /// An assumption or a theorem. One with a name can be used as a definition.
    fn statement(
        &mut self,
        c: &mut Context,
        node: Node,
        copy: &Instantiation,
    ) -> Result<Option<(String, Entry)>> {
        let is_assumption = node.kind() == "assumption";
        let name = node.child_by_field_name("name");
        if !is_assumption && name.is_none() {
            return Ok(None);
        }
        let depth = c.locals.len();
        let stated = parts(node)[if name.is_some() { 2 } else { 0 }];
        let body = match self.expression(c, stated) {
            Err(error) if is_assumption => return Err(error),
            body => body.ok(),
        };
        c.locals.truncate(depth);
        if is_assumption && copy.site.is_none() && !c.file.text(node).starts_with("AXIOM") {
            self.program.assumptions.extend(body.clone());
        }
        let Some(name) = name else { return Ok(None) };
        let text = c.file.text(name).to_owned();
        if body.is_some() {
            let id = self.declare(c, &text, name, Vec::new())?;
            self.program.definitions[id].body = body;
        }
        Ok(Some((text.clone(), c.scope.entry(text).or_insert(Entry::Fact).clone())))
    }

    /// Adds a definition with no body yet.
    fn declare(
        &mut self,
        c: &mut Context,
        name: &str,
        node: Node,
        parameters: Vec<usize>,
    ) -> Result<usize> {
        self.check_new(c, name, node)?;
        let id = self.add_definition(c, name, c.file.place(node), parameters);
        c.scope.insert(name.to_owned(), Entry::Definition(id));
        Ok(id)
    }

    fn add_definition(
        &mut self,
        c: &Context,
        name: &str,
        place: Place,
        parameters: Vec<usize>,
    ) -> usize {
        self.program.definitions.push(Definition {
            name: name.to_owned(),
            module: c.module.clone(),
            place,
            hidden: c.locals.len(),
            parameters,
            body: None,
            level: Level::Constant,
            is_lazy: false,
            is_recursive: false,
            is_standard: c.file.is_standard,
        });
        self.program.definitions.len() - 1
    }

    /// A name may hide one of the library's, which need not be in the version that the user has.
    fn check_new(&self, c: &Context, name: &str, node: Node) -> Result<()> {
        match c.scope.get(name) {
            Some(&Entry::Definition(id)) if self.program.definitions[id].module == c.module => {
                let first = self.program.locate(self.program.definitions[id].place, false);
                Err(self.error(c, node, format!("`{name}` is already defined, at {first}")))
            }
            _ => Ok(()),
        }
    }

    /// Every operator that a `RECURSIVE` among these units announces must have been defined.
    fn check_defined(&self, c: &Context, units: Node) -> Result<()> {
        let announcements =
            parts(units).into_iter().filter(|it| it.kind() == "recursive_declaration");
        for node in announcements.flat_map(parts) {
            let name = c.file.declared(node).name;
            if self.announced(c, &name).is_some() {
                return Err(self.error(c, node, format!("`{name}` is never defined")));
            }
        }
        Ok(())
    }

    fn announced(&self, c: &Context, name: &str) -> Option<usize> {
        let &Entry::Definition(id) = c.scope.get(name)? else { return None };
        let definition = &self.program.definitions[id];
        let is_open = definition.body.is_none() && definition.place.source == c.file.source;
        (is_open && c.file.is_announcement(definition.place)).then_some(id)
    }

    /// Reads a unit that defines names, and returns those.
    fn definition(&mut self, c: &mut Context, node: Node) -> Result<Vec<(String, Entry)>> {
        let file = c.file.clone();
        let name = node.child_by_field_name("name").map(|name| file.symbol(name));
        let entry = match (node.kind(), &name) {
            ("recursive_declaration", _) => {
                for declared in parts(node) {
                    let Local { name, parameters } = file.declared(declared);
                    self.declare(c, &name, declared, parameters)?;
                }
                return Ok(Vec::new());
            }
            ("instance", _) => {
                let exports = self.instance(c, node)?;
                self.include(c, node, exports.definitions.iter())?;
                return Ok(exports.definitions.clone().into_iter().collect());
            }
            ("module_definition", Some(name)) => {
                self.check_new(c, name, node)?;
                let (hidden, declared) = (c.locals.len(), file.parameters(node));
                let parameters = declared.iter().map(|local| local.parameters.len()).collect();
                c.locals.extend(declared);
                let scope = self.instance(c, syntax::last(node))?.definitions.clone();
                c.locals.truncate(hidden);
                Entry::Instance(Rc::new(Instance { hidden, parameters, scope }))
            }
            ("operator_definition", Some(name)) => Entry::Definition(self.operator(c, node, name)?),
            ("function_definition", Some(name)) => {
                let id = match self.announced(c, name) {
                    Some(id) => id,
                    None => self.declare(c, name, parts(node)[0], Vec::new())?,
                };
                let mut body = self.function(c, node)?;
                body.args[1].visit(&mut |part| {
                    if part.kind == Kind::Call(id) {
                        body.kind = Kind::RecursiveFunction;
                    }
                });
                self.program.definitions[id].body = Some(body);
                Entry::Definition(id)
            }
            _ => return Ok(Vec::new()),
        };
        let name = name.expect("a definition has a name");
        c.scope.insert(name.clone(), entry.clone());
        Ok(vec![(name, entry)])
    }

    fn operator(&mut self, c: &mut Context, node: Node, name: &str) -> Result<usize> {
        let (declared, depth) = (c.file.parameters(node), c.locals.len());
        let parameters: Vec<usize> = declared.iter().map(|local| local.parameters.len()).collect();
        let at = node.child_by_field_name("name").expect("a definition has a name");
        let announced = self.announced(c, name);
        // The announcement's locals are the hidden parameters, so any later ones are out of reach.
        let hidden = announced.map_or(depth, |id| self.program.definitions[id].hidden);
        let later = c.locals.split_off(hidden);
        match announced {
            Some(id) if self.program.definitions[id].parameters.len() != parameters.len() => {
                return Err(self.error(c, at, "RECURSIVE gave this another number of parameters"));
            }
            Some(id) => self.program.definitions[id].parameters = parameters.clone(),
            None => self.check_new(c, name, at)?,
        }
        c.locals.extend(declared);
        let (seen, labels) = (c.locals.len(), self.new_labels.len());
        let body = match library::native(&c.file, syntax::last(node), name) {
            Some(kind) => {
                Ok(library::call(kind, parameters.len(), c.file.place(at), &self.program.names))
            }
            None => self.expression(c, syntax::last(node)),
        };
        c.locals.truncate(hidden);
        let id =
            announced.unwrap_or_else(|| self.add_definition(c, name, c.file.place(at), Vec::new()));
        c.locals.extend(later);
        let definition = &mut self.program.definitions[id];
        (definition.parameters, definition.body, definition.place) =
            (parameters, Some(body?), c.file.place(at));
        let reachable = self.new_labels.drain(labels..).filter(|&(_, depth, _)| depth == seen);
        self.labels.extend(reachable.map(|(label, _, expr)| ((id, label), expr)));
        Ok(id)
    }

    fn instance(&mut self, c: &mut Context, node: Node) -> Result<Rc<Exports>> {
        let all = parts(node);
        let substitution = |node: &Node| {
            let (target, given) = (parts(*node)[0], syntax::last(*node));
            (c.file.symbol(target), (given.byte_range(), c.file.place(target)))
        };
        let mut copy = Instantiation {
            site: Some((c.clone(), c.file.place(node))),
            substitutions: all[1..].iter().map(substitution).collect(),
            number: self.program.definitions.len() as u32 + 1,
            ..Instantiation::default()
        };
        let module = c.file.text(all[0]);
        let exports = self.import(module, c.file.place(all[0]), &mut copy)?;
        match copy.substitutions.iter().min_by_key(|(_, (_, place))| place.start) {
            Some((name, &(_, place))) => Err(self
                .program
                .error(place, format!("`{module}` declares no constant or variable `{name}`"))),
            None => Ok(exports),
        }
    }

    fn error(&self, c: &Context, node: Node, message: impl Into<String>) -> Diagnostic {
        self.program.error(c.file.place(node), message)
    }
}

impl Local {
    fn hidden() -> Local {
        Local::plain("")
    }

    fn plain(name: &str) -> Local {
        Local { name: name.to_owned(), parameters: Vec::new() }
    }
}
