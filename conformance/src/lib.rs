//! Black-box tests, fixture servers and benchmarks for ic-gateway.
