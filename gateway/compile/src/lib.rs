//! Turns a constitution into a policy, with a model.
