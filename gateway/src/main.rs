//! The `ic-gateway` command.

fn main() {}
