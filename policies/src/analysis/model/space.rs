//! The Boolean variables of one model, and the constraints that hold between them.

use std::cell::Cell;

use crate::analysis::classes::Analysis;
use crate::analysis::logic::{Formula, Logic, TRUE};

/// Each assignment of these variables describes one call.
pub(crate) struct VariableSpace<'a> {
    pub(super) analysis: &'a Analysis<'a>,
    pub logic: Logic,
    possible: Cell<Formula>,
    real: Cell<Formula>,
}

impl<'a> VariableSpace<'a> {
    pub(super) fn new(analysis: &'a Analysis<'a>) -> Self {
        Self { analysis, logic: Logic::new(), possible: TRUE.into(), real: TRUE.into() }
    }

    /// Holds for every call that exists, and for some that are made up.
    pub(crate) fn possible(&self) -> Formula {
        self.possible.get()
    }

    /// Holds where no value is made up, so that the call can be written down.
    pub(crate) fn real(&self) -> Formula {
        self.real.get()
    }

    pub(super) fn require(&self, formula: Formula) {
        self.possible.set(self.logic.and(self.possible(), formula));
    }

    /// A variable for a value that stands in for those that the samples may lack.
    pub(super) fn made_up(&self) -> Formula {
        let variable = self.logic.variable(0);
        self.real.set(self.logic.without(self.real(), variable));
        variable
    }
}
