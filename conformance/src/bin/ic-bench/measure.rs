//! The figures that the benchmarks report.

use std::time::Duration;

use anyhow::{Context, Result};

pub(crate) fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort();
    samples[(samples.len() - 1) * percent / 100]
}

/// A figure of `/proc/PID/status`, such as `VmRSS`.
pub(crate) fn memory_mib(pid: u32, field: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    Ok(kib.with_context(|| format!("no {field}"))?.trim().parse::<f64>()? / 1024.0)
}
