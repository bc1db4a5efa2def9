//! Places in the Java source, which survive inlining.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{MethodId, SiteId, World};
use crate::types::dotted;

/// A line of a method, and the call through which it was inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub method: MethodId,
    pub line: u32,
    /// Whether all that is left for the method to do is to build an exception and throw it.
    pub throwing: bool,
    pub caller: Option<SiteId>,
}

/// One line of a Java stack trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    /// The class's binary name.
    pub class: String,
    /// The method's name.
    pub method: String,
    /// The source file's name, if the class file has it.
    pub file: Option<String>,
    /// The line, or 0 if the class file has none.
    pub line: u32,
}

impl Frame {
    /// The source file's path: where it is below the current folder, or else below its root.
    pub fn source_path(&self) -> String {
        let package = self.class.rfind('.').map_or("", |dot| &self.class[..=dot]).replace('.', "/");
        let path = package + self.file.as_deref().unwrap_or("Unknown.java");
        let below = ["src/", "src/main/java/"].map(|root| format!("{root}{path}"));
        below.into_iter().find(|below| Path::new(below).is_file()).unwrap_or(path)
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = self.file.as_deref().unwrap_or("Unknown Source");
        match self.line {
            0 => write!(f, "{}.{}({file})", self.class, self.method),
            line => write!(f, "{}.{}({file}:{line})", self.class, self.method),
        }
    }
}

impl World {
    pub fn site(&mut self, site: Site) -> SiteId {
        *self.site_ids.entry(site).or_insert_with(|| {
            self.sites.push(site);
            SiteId(self.sites.len() as u32 - 1)
        })
    }

    /// `site`, as part of a method that is inlined at `call`.
    pub fn inlined_at(&mut self, site: SiteId, call: SiteId) -> SiteId {
        let caller = self[site].caller.map_or(call, |caller| self.inlined_at(caller, call));
        self.site(Site { caller: Some(caller), ..self[site] })
    }

    pub fn is_platform(&self, method: MethodId) -> bool {
        self[self[method].owner].platform
    }

    /// Whether a method is the program's, rather than the JDK's or this library's.
    pub fn is_the_programs(&self, method: MethodId) -> bool {
        let class = &self[self[method].owner];
        let libraries = ["warpcheck/", "org/trifort/rootbeer/runtime/"];
        !class.platform && !libraries.iter().any(|package| class.name.starts_with(package))
    }

    /// The frames of a site, innermost first, without those that the compiler made.
    pub fn frames(&self, site: SiteId) -> Vec<Frame> {
        let chain = std::iter::successors(Some(self[site]), |site| Some(self[site.caller?]));
        let frames = chain.filter_map(|Site { method, line, .. }| {
            let class = &self[self[method].owner];
            let hidden = class.name.contains(MADE) || class.name.starts_with("warpcheck/device/");
            (!hidden).then(|| Frame {
                class: dotted(&class.name),
                method: self[method].name.to_string(),
                file: class.file.source_file.as_deref().map(str::to_owned),
                line,
            })
        });
        frames.collect()
    }
}

/// In the name of every class that the compiler makes, and of no other.
pub const MADE: char = '.';
