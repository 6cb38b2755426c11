//! What a worker can run, and what a pipeline needs of it.

use std::collections::BTreeSet;

use feedmill_proto::v1::Abilities;

use crate::{CATALOGUE, Plan};

/// The version of the contract between hosts and kernels. Raise it when a kernel's bindings or the pixels of an
/// existing operator change: stored kernels are then rebuilt, and no job mixes old workers with new ones.
pub const KERNEL_ABI: u32 = 1;

/// Those of this release.
pub fn abilities() -> Abilities {
    let operators = BTreeSet::from_iter(CATALOGUE.iter().map(|operator| operator.name.to_owned()));
    Abilities { kernel_abi: KERNEL_ABI, operators: Vec::from_iter(operators) }
}

/// This release's kernel ABI, and some of its operators.
#[derive(Debug, Clone, Default)]
pub struct Needs {
    operators: BTreeSet<&'static str>,
}

impl Plan {
    pub fn needs(&self) -> Needs {
        Needs { operators: self.graph.steps.iter().map(|step| step.args.operator.name).collect() }
    }
}

impl Needs {
    pub fn are_met_by(&self, abilities: Option<&Abilities>) -> bool {
        abilities.is_some_and(|has| has.kernel_abi == KERNEL_ABI && self.missing(has).next().is_none())
    }

    /// Why the first of some workers, given with their addresses, cannot do the job. `None` if all can.
    pub fn shortfall<'a>(
        &self,
        workers: impl IntoIterator<Item = (&'a str, Option<&'a Abilities>)>,
    ) -> Option<String> {
        let (address, has) = workers.into_iter().find(|&(_, has)| !self.are_met_by(has))?;
        let cause = match has {
            Some(has) if has.kernel_abi == KERNEL_ABI => {
                format!("lacks the operator {}", Vec::from_iter(self.missing(has)).join(" and "))
            }
            _ => format!(
                "has kernel ABI {}, and the job needs {KERNEL_ABI}",
                has.map_or(0, |has| has.kernel_abi)
            ),
        };
        Some(format!("worker {address} {cause}; run a worker of release {}", env!("CARGO_PKG_VERSION")))
    }

    fn missing(&self, has: &Abilities) -> impl Iterator<Item = &'static str> {
        let lacks = |name: &&str| has.operators.binary_search_by(|known| known.as_str().cmp(name)).is_err();
        self.operators.iter().copied().filter(lacks)
    }
}
