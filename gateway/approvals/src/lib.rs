//! The approval queue and the ways a person answers it.
