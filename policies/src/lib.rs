//! The rule format and the decision.
