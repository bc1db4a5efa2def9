//! What a run showed.

use kernel::interpret::{Collision, Event, Fault};
use kernel::*;

use super::Breach;
use crate::diagnose::chain::Chain;
use crate::findings::{FindingKind, Witness};

/// Something that happened in a run.
#[derive(Clone, Copy)]
pub enum Incident {
    Collision(Collision),
    Fault(Fault),
    Breach(Breach),
}

/// An event, and the inputs that led to it.
#[derive(Clone)]
pub struct Evidence {
    pub incident: Incident,
    pub witness: Witness,
    /// The arguments that steer the run.
    pub arguments: Vec<String>,
    /// For a race, a signal that passed between its accesses.
    pub chain: Option<Chain>,
}

impl Evidence {
    /// Whether it makes the kernel `violated` without `--strict`.
    pub fn is_violation(&self) -> bool {
        !self.incident.kind().is_note() && self.witness.tables.is_empty()
    }
}

impl Incident {
    pub fn kind(&self) -> FindingKind {
        match self {
            Incident::Collision(collision) if collision.harmless => FindingKind::HarmlessRead,
            Incident::Collision(collision) if collision.same_value => FindingKind::SameValueWrites,
            Incident::Collision(collision) if collision.unfenced => {
                FindingKind::unfenced(collision.space)
            }
            Incident::Collision(collision) if collision.stale => FindingKind::StaleRead,
            Incident::Collision(_) => FindingKind::Race,
            Incident::Fault(Fault::Misuse(misuse, ..)) => {
                crate::findings::misuse::words(*misuse).kind
            }
            Incident::Fault(Fault::Assertion(..)) => FindingKind::Assertion,
            Incident::Fault(Fault::Bounds(_)) => FindingKind::OutOfBounds,
            Incident::Fault(Fault::Divergence { whole_warps: true, .. }) => {
                FindingKind::SplitBarrier
            }
            Incident::Fault(Fault::Divergence { .. }) => FindingKind::BarrierDivergence,
            Incident::Breach(breach) => match breach.check {
                Safety::Alignment => FindingKind::Misaligned,
                Safety::Division => FindingKind::DivisionByZero,
                Safety::Overflow => FindingKind::IndexOverflow,
                Safety::Member => FindingKind::OutOfBounds,
                Safety::Initialisation => FindingKind::UnwrittenRead,
            },
        }
    }

    /// The array that it is about.
    pub fn region(&self) -> Option<RegionId> {
        match *self {
            Incident::Collision(Collision { first: event, .. })
            | Incident::Fault(Fault::Bounds(event)) => Some(event.region),
            Incident::Breach(breach) => breach.at.map(|at| at.0),
            Incident::Fault(_) => None,
        }
    }

    pub fn insts(&self) -> [Value; 2] {
        match *self {
            Incident::Collision(collision) => [collision.first.inst, collision.second.inst],
            Incident::Fault(
                Fault::Assertion(_, inst)
                | Fault::Bounds(Event { inst, .. })
                | Fault::Misuse(_, (_, inst), _)
                | Fault::Divergence { waiting: (_, inst), .. },
            )
            | Incident::Breach(Breach { inst, .. }) => [inst; 2],
        }
    }
}
