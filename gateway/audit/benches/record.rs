//! The cost of recording a line, against the least it could cost: one SHA-256 and one `write` of as many bytes.

use std::error::Error;
use std::hint::black_box;
use std::io::Write;
use std::time::{Duration, Instant};

use ic_audit::{AuditLog, Destination, Kind, Redactor};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

type Outcome<T> = Result<T, Box<dyn Error>>;

fn main() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    let redactor = Redactor::new(true, ["a-made-up-secret-value", "another-made-up-value"]);
    let log = AuditLog::open_sealed(
        Destination::Private(folder.path().join("log")),
        &json!({"sessionId": "bench"}),
        redactor.clone(),
        folder.path(),
    )?;
    let mut plain = std::fs::File::create(folder.path().join("plain"))?;
    let source = "    let total = items.iter().map(|item| item.price * 100).sum(\"cents\");\n";
    let objects: Vec<_> =
        (0..20_000).map(|id| json!({"id": id, "name": "a small object", "ok": true})).collect();

    println!("{:18}{:>12}{:>12}{:>8}{:>12}", "arguments", "record", "floor", "ratio", "mask_known");
    for (name, arguments) in [
        ("one path", json!({"path": "/home/ann/project/notes.md"})),
        ("1 MB of prose", json!({"content": "The quick brown fox jumps over a dog. ".repeat(26_000)})),
        ("1 MB of source", json!({"content": source.repeat(14_000)})),
        ("1 MB of objects", json!({"rows": objects})),
    ] {
        let fields = intent(&arguments)?;
        let record = median(|| Ok(log.record(Kind::Intent, &fields).wait().map(drop)?))?;
        let floor = median(|| {
            black_box(Sha256::digest(fields.get()));
            Ok(plain.write_all(fields.get().as_bytes())?)
        })?;
        let mask = median(|| {
            black_box(redactor.mask_known(&fields));
            Ok(())
        })?;
        println!(
            "{name:18}{record:>12.1?}{floor:>12.1?}{:>8.1}{mask:>12.1?}",
            record.div_duration_f64(floor)
        );
    }
    Ok(())
}

fn intent(arguments: &serde_json::Value) -> Outcome<Box<RawValue>> {
    Ok(to_raw_value(&json!({
        "requestId": "6f1c2a9e-3b7d-4c58-9e21-0d4a5b6c7d8e", "principal": "stdio", "method": "tools/call",
        "serverName": "filesystem", "toolName": "write_file", "arguments": arguments,
        "policyDecision": {"status": "allow", "rule": "workspace", "reason": "The path is in the workspace."},
    }))?)
}

fn median(mut step: impl FnMut() -> Outcome<()>) -> Outcome<Duration> {
    let (started, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || started.elapsed() < Duration::from_millis(100) {
        let before = Instant::now();
        step()?;
        samples.push(before.elapsed());
    }
    samples.sort();
    Ok(samples[samples.len() / 2])
}
