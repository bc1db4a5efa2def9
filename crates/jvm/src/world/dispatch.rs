//! Method resolution and selection (JVM specification, 5.4.3.3 and 5.4.6).

use super::{ClassId, Method, MethodId, Obstacle, World};
use crate::classfile::{Member, access};
use crate::types::dotted;

/// The index of a method that stands for several defaults, and is in no class file.
const CONFLICTING: usize = usize::MAX;

impl World {
    pub fn method_at(&mut self, owner: ClassId, index: usize) -> MethodId {
        *self.method_ids.entry((owner, index)).or_insert_with(|| {
            let method = &self.classes[owner.0 as usize].file.methods[index];
            let (name, descriptor) = (method.name.clone(), method.descriptor.clone());
            let (flags, is_original) = (method.flags, false);
            self.methods.push(Method { owner, name, descriptor, flags, index, is_original });
            MethodId(self.methods.len() as u32 - 1)
        })
    }

    /// The copy of a method that runs its own bytecode, whatever substitute it has.
    pub fn original(&mut self, method: MethodId) -> MethodId {
        *self.originals.entry(method).or_insert_with(|| {
            let substituted = self.methods[method.0 as usize].clone();
            self.methods.push(Method { is_original: true, ..substituted });
            MethodId(self.methods.len() as u32 - 1)
        })
    }

    fn declared(&mut self, class: ClassId, name: &str, descriptor: &str) -> Option<MethodId> {
        let methods = &self[class].file.methods;
        let index =
            methods.iter().position(|m| &*m.name == name && &*m.descriptor == descriptor)?;
        Some(self.method_at(class, index))
    }

    /// The method that a symbolic reference names.
    pub fn method(&mut self, member: &Member) -> Result<MethodId, Obstacle> {
        let Member { owner, name, descriptor } = member;
        let class = self.class(owner)?;
        let lineage: Vec<_> = self.lineage(class).collect();
        let is_interface = self[class].file.flags & access::INTERFACE != 0;
        let declared = lineage.into_iter().find_map(|above| {
            let method = self.declared(above, name, descriptor)?;
            // An interface has only the public methods of `Object`.
            (above == class || !is_interface || self[method].flags & access::PUBLIC != 0)
                .then_some(method)
        });
        declared
            .or_else(|| self.inherited_from_interface(class, name, descriptor))
            .ok_or_else(|| format!("there is no method {}.{name}{descriptor}", dotted(owner)))
    }

    /// The method that `invokespecial` runs. It starts at the caller's own superclass, whichever
    /// class above that it names.
    pub fn special(&mut self, member: &Member, caller: ClassId) -> Result<MethodId, Obstacle> {
        let named = self.class(&member.owner)?;
        let is_above = self.lineage(caller).skip(1).any(|above| above == named);
        match self[caller].parent.filter(|_| is_above && &*member.name != "<init>") {
            Some(parent) => {
                self.method(&Member { owner: self[parent].name.clone(), ..member.clone() })
            }
            None => self.method(member),
        }
    }

    /// The most specific method among the interfaces, one with code if there is one. If two have
    /// code the JVM picks neither, and this gives a method that has none.
    fn inherited_from_interface(
        &mut self,
        class: ClassId,
        name: &str,
        descriptor: &str,
    ) -> Option<MethodId> {
        let mut above: Vec<_> = self[class].ancestors.iter().copied().collect();
        above.retain(|&class| self[class].file.flags & access::INTERFACE != 0);
        above.sort();
        let mut found: Vec<_> =
            above.into_iter().filter_map(|class| self.declared(class, name, descriptor)).collect();
        found.retain(|&method| self[method].flags & (access::PRIVATE | access::STATIC) == 0);
        let hides =
            |a: MethodId, b: MethodId| a != b && self.is_subtype(self[a].owner, self[b].owner);
        let specific = found.iter().filter(|&&method| !found.iter().any(|&o| hides(o, method)));
        let (without, with): (Vec<MethodId>, Vec<MethodId>) =
            specific.partition(|&&method| self[method].flags & access::ABSTRACT != 0);
        let [first, _, ..] = with[..] else { return with.first().or(without.first()).copied() };
        Some(
            *self
                .method_ids
                .entry((self[first].owner, CONFLICTING - first.0 as usize))
                .or_insert_with(|| {
                    let first = self.methods[first.0 as usize].clone();
                    self.methods.push(Method { index: CONFLICTING, ..first });
                    MethodId(self.methods.len() as u32 - 1)
                }),
        )
    }

    /// The method that a virtual call of `resolved` runs on an instance of `class`.
    pub fn select(&mut self, class: ClassId, resolved: MethodId) -> Option<MethodId> {
        if let Some(&known) = self.selected.get(&(class, resolved)) {
            return known;
        }
        let selected = self
            .is_subtype(class, self[resolved].owner)
            .then(|| self.find_override(class, resolved));
        self.selected.insert((class, resolved), selected);
        selected
    }

    fn find_override(&mut self, class: ClassId, resolved: MethodId) -> MethodId {
        let (name, descriptor) = (self[resolved].name.clone(), self[resolved].descriptor.clone());
        let mut lineage: Vec<_> = self.lineage(class).collect();
        lineage.retain(|&class| {
            self[self[resolved].owner].file.flags & access::INTERFACE != 0
                || self.is_subtype(class, self[resolved].owner)
        });
        // Downwards, since a package-private method may be overridden through a public one.
        let mut overriders = Vec::new();
        for class in lineage.into_iter().rev() {
            if let Some(method) = self.declared(class, &name, &descriptor)
                && self[method].flags & (access::PRIVATE | access::STATIC) == 0
                && overriders.iter().chain([&resolved]).any(|&above| self.is_visible(above, class))
            {
                overriders.push(method);
            }
        }
        let inherited = overriders.pop();
        inherited
            .or_else(|| self.inherited_from_interface(class, &name, &descriptor))
            .unwrap_or(resolved)
    }

    fn is_visible(&self, method: MethodId, from: ClassId) -> bool {
        let package =
            |class: ClassId| self[class].name.rsplit_once('/').map(|(package, _)| package);
        self[method].flags & (access::PUBLIC | access::PROTECTED) != 0
            || package(self[method].owner) == package(from)
    }

    /// Whether no subclass can override this method.
    pub fn is_final(&self, method: MethodId) -> bool {
        self[method].flags & (access::PRIVATE | access::FINAL) != 0
            || self[self[method].owner].file.flags & access::FINAL != 0
    }

    /// `java.util.List.add`, for messages.
    pub fn method_name(&self, method: MethodId) -> String {
        format!("{}.{}", dotted(&self[self[method].owner].name), self[method].name)
    }
}
