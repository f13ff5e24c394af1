//! The gate on npm, PyPI, Cargo and apt installs.
