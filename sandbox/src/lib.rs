//! Confines a process tree.
