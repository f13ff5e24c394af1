//! What a queue holds, each tried at its limit and one past it.

use std::fs;
use std::time::Duration;

use ic_approvals::view::{self, Style};
use ic_approvals::{AnswerError, Category, Kind, Outcome, Reach, Refusal, Request};
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use crate::support::{ALWAYS, Gateway, SESSION, call, write};

fn numbered(number: usize) -> Request {
    write(&format!("/data/{number}"), "")
}

/// A request that holds this much text in all.
fn of_size(bytes: usize, number: usize) -> Request {
    let (tool, arguments) = (format!("{number:02}"), "null");
    let reason = "x".repeat(bytes - tool.len() - arguments.len());
    Request { tool, reason, ..Request::new(Kind::Call) }
}

#[tokio::test]
async fn a_gateway_has_64_open_requests() {
    let gateway = Gateway::start();
    let ask = |number: usize| gateway.queue.ask(Request { principal: number.to_string(), ..numbered(0) });
    assert!((1..=64).all(|number| ask(number).is_ok()));
    assert!(matches!(ask(65), Err(Refusal::Full)));
}

#[tokio::test]
async fn a_request_has_4_mib_and_all_of_them_32() {
    let gateway = Gateway::start();
    let ask = |bytes, number| gateway.queue.ask(of_size(bytes, number));
    assert!(matches!(ask((4 << 20) + 1, 0), Err(Refusal::TooLarge)));
    assert!((1..=7).all(|number| ask(4 << 20, number).is_ok()));
    assert!(ask((4 << 20) - 100, 8).is_ok());
    assert!(matches!(ask(101, 9), Err(Refusal::Full)));
    assert!(ask(100, 9).is_ok());
}

#[tokio::test]
async fn arguments_are_nested_128_deep() {
    let gateway = Gateway::start();
    let ask = |depth| gateway.queue.ask(call("t", "[".repeat(depth) + &"]".repeat(depth), &[]));
    assert!(ask(128).is_ok());
    assert!(matches!(ask(129), Err(Refusal::Malformed(cause)) if cause.to_string().contains("128 deep")));
}

#[tokio::test(start_paused = true)]
async fn a_request_stays_open_seven_days_at_most() {
    let week = 7 * 24 * 60 * 60;
    for (setting, open) in [(week - 1, week - 1), (week, week), (week + 1, week)] {
        let gateway = Gateway::with(|options| options.timeout = Duration::from_secs(setting));
        let start = Instant::now();
        assert!(matches!(gateway.ask(&numbered(0)).wait().await, Outcome::TimedOut));
        assert_eq!(start.elapsed().as_secs(), open);
    }
}

fn with_arguments(count: usize) -> Request {
    let arguments: Map<_, _> = (0..count).map(|key| (key.to_string(), json!(0))).collect();
    call("t", Value::from(arguments), &[])
}

#[tokio::test]
async fn arguments_take_10_000_lines() {
    let gateway = Gateway::start();
    let quoted = |request: Request| {
        view::details(gateway.ask(&request).pending())
            .iter()
            .filter(|line| line.style == Style::Quote)
            .count()
    };
    let text = |lines| call("t", json!({"text": "x\n".repeat(lines)}), &[]);
    assert_eq!([10_000, 10_001].map(text).map(quoted), [10_000, 0], "the second is one field");
    assert_eq!([10_000, 10_001].map(with_arguments).map(quoted), [0, 1], "the second is one quote");
}

#[tokio::test]
async fn a_scope_has_16_kib_256_arguments_and_256_values() {
    let gateway = Gateway::start();
    let scope_bytes = |request: Request| {
        gateway.ask(&request).pending().scope(Reach::Exact).map(|scope| json!(scope).to_string().len())
    };
    let script = |bytes: usize| call("t", json!({"script": "x".repeat(bytes)}), &[]);
    let room = (16 << 10) - scope_bytes(script(0)).unwrap();
    assert_eq!([room, room + 1].map(script).map(scope_bytes), [Some(16 << 10), None]);

    let with_values = |count: usize| {
        let names = Vec::from_iter((0..count).map(|number| number.to_string()));
        call("t", "{}", &Vec::from_iter(names.iter().map(|name| ("ref", &**name, Category::Identifier))))
    };
    for (count, is_offered) in [(256, true), (257, false)] {
        assert_eq!(scope_bytes(with_arguments(count)).is_some(), is_offered);
        assert_eq!(scope_bytes(with_values(count)).is_some(), is_offered);
    }
}

#[tokio::test]
async fn there_are_256_grants_of_each_lifetime() {
    let gateway = Gateway::start();
    let grant = |number, answer| gateway.queue.answer(gateway.ask(&numbered(number)).id(), answer, "test");
    assert!((1..=256).all(|number| grant(number, SESSION).is_ok()));
    assert!(matches!(grant(257, SESSION), Err(AnswerError::TooManyGrants)));

    grant(257, ALWAYS).unwrap();
    let path = gateway.home().join("grants.json");
    let mut stored: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    stored["grants"] = vec![stored["grants"][0].take(); 255].into();
    fs::write(path, stored.to_string()).unwrap();
    grant(258, ALWAYS).unwrap();
    assert!(matches!(grant(259, ALWAYS), Err(AnswerError::TooManyGrants)));
}

#[tokio::test]
async fn the_lock_on_the_grants_is_waited_for_a_second() {
    let gateway = Gateway::start();
    let holder = fs::File::create(gateway.home().join("grants.lock")).unwrap();
    holder.lock().unwrap();
    let (id, start) = (gateway.ask(&numbered(0)).id(), Instant::now());
    let refusal = gateway.queue.answer(id, ALWAYS, "test").unwrap_err();
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert!(refusal.to_string().contains("another process holds this lock"), "{refusal}");
    holder.unlock().unwrap();
    gateway.queue.answer(id, ALWAYS, "test").unwrap();
}
