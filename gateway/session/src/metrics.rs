//! Prometheus metrics. Label values come from the operator's files or from fixed sets, never from a client.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ic_policy::Decision;
use prometheus::core::Collector;
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts};

use crate::events::CallStatus;

const SECONDS: [f64; 12] = [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0];

/// The counts of one principal.
pub struct Metrics {
    calls: IntCounterVec,
    durations: HistogramVec,
    ended: AtomicU64,
    refused: AtomicU64,
}

pub fn metric_options(name: &str, help: &str, principal: &str) -> Opts {
    Opts::new(name, help).namespace("ic_gateway").const_label("principal", principal)
}

impl Metrics {
    pub fn new(principal: &str) -> Self {
        let calls = metric_options("calls_total", "Calls that have ended.", principal);
        let durations =
            metric_options("call_duration_seconds", "Time from forwarding a call to its end.", principal);
        let durations = HistogramOpts::from(durations).buckets(SECONDS.into());
        Self {
            calls: IntCounterVec::new(calls, &["server", "decision", "result"]).expect("the names are valid"),
            durations: HistogramVec::new(durations, &["server"]).expect("the names are valid"),
            ended: AtomicU64::new(0),
            refused: AtomicU64::new(0),
        }
    }

    pub fn collectors(&self) -> [Box<dyn Collector>; 2] {
        [Box::new(self.calls.clone()), Box::new(self.durations.clone())]
    }

    /// How many calls have ended, and how many of those the gateway refused.
    pub fn calls_and_refusals(&self) -> (u64, u64) {
        (self.ended.load(Relaxed), self.refused.load(Relaxed))
    }

    /// `server` is empty for a call that named none of ours, and `took` is `None` for one that was not sent.
    pub(crate) fn count_call(
        &self,
        server: &str,
        decision: Decision,
        result: CallStatus,
        took: Option<Duration>,
    ) {
        self.ended.fetch_add(1, Relaxed);
        self.refused.fetch_add(u64::from(result == CallStatus::Denied), Relaxed);
        self.calls.with_label_values(&[server, decision.as_str(), result.as_str()]).inc();
        if let Some(took) = took {
            self.durations.with_label_values(&[server]).observe(took.as_secs_f64());
        }
    }
}
