//! Prometheus metrics. Label values come from the operator's files or from fixed sets, never from a client.

use std::time::Duration;

use ic_listen::Load;
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};

use crate::roster::Roster;
use crate::servers::State;

const SECONDS: [f64; 12] = [0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0];

/// The counts of one principal.
pub(crate) struct Metrics {
    calls: IntCounterVec,
    durations: HistogramVec,
}

fn options(name: &str, help: &str, principal: &str) -> Opts {
    Opts::new(name, help).namespace("ic_gateway").const_label("principal", principal)
}

impl Metrics {
    pub(crate) fn new(principal: &str) -> Self {
        let calls = options("calls_total", "Calls that have ended.", principal);
        let durations =
            options("call_duration_seconds", "Time from forwarding a call to its end.", principal);
        let durations = HistogramOpts::from(durations).buckets(SECONDS.into());
        Self {
            calls: IntCounterVec::new(calls, &["server", "decision", "result"]).expect("the names are valid"),
            durations: HistogramVec::new(durations, &["server"]).expect("the names are valid"),
        }
    }

    /// How many calls have ended, and how many of those the gateway refused.
    pub(crate) fn calls_and_refusals(&self) -> (u64, u64) {
        let (mut calls, mut refusals) = (0, 0);
        for metric in self.calls.collect().iter().flat_map(|family| family.get_metric()) {
            let count = metric.get_counter().get_value() as u64;
            calls += count;
            if metric.get_label().iter().any(|label| (label.name(), label.value()) == ("result", "denied")) {
                refusals += count;
            }
        }
        (calls, refusals)
    }

    /// `server` is empty for a call that named none of ours, and `took` is `None` for one that was not sent.
    pub(crate) fn count_call(&self, server: &str, decision: &str, result: &str, took: Option<Duration>) {
        self.calls.with_label_values(&[server, decision, result]).inc();
        if let Some(took) = took {
            self.durations.with_label_values(&[server]).observe(took.as_secs_f64());
        }
    }
}

pub(crate) fn render<'a>(
    rosters: impl Iterator<Item = &'a Roster>,
    load: Option<Load>,
) -> prometheus::Result<String> {
    let mut collectors: Vec<Box<dyn Collector>> = Vec::new();
    for roster in rosters {
        let Metrics { calls, durations } = &roster.metrics;
        collectors.push(Box::new(calls.clone()));
        collectors.push(Box::new(durations.clone()));
        collectors.push(Box::new(server_states(roster)?));
    }
    if let Some(Load { connections, sessions }) = load {
        for (name, help, value) in [
            ("ic_gateway_connections", "Open client connections.", connections),
            ("ic_gateway_sessions", "Open HTTP sessions.", sessions),
        ] {
            let gauge = IntGauge::new(name, help)?;
            gauge.set(value as i64);
            collectors.push(Box::new(gauge));
        }
    }
    let registry = Registry::new();
    collectors.into_iter().try_for_each(|collector| registry.register(collector))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

fn server_states(roster: &Roster) -> prometheus::Result<IntGaugeVec> {
    let options = options("server_state", "1 for the state that a server is in.", &roster.principal);
    let gauges = IntGaugeVec::new(options, &["server", "state"])?;
    for server in roster.servers() {
        let state = server.state();
        for (name, holds) in [
            ("starting", matches!(state, State::Starting)),
            ("ready", matches!(state, State::Ready(_))),
            ("failed", matches!(state, State::Failed(_))),
        ] {
            gauges.with_label_values(&[&*server.config.name, name]).set(holds.into());
        }
    }
    Ok(gauges)
}
