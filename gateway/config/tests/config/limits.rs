//! The limits that settings and server entries have when nobody sets them, or sets them too high.

use std::time::Duration;

use crate::machine::Machine;

#[test]
fn the_defaults_are_as_documented() {
    let settings = Machine::new(&[]).settings().unwrap();
    let (limits, breaker) = (settings.limits, settings.circuit_breaker.unwrap());
    assert_eq!(
        [limits.start_timeout, limits.call_timeout, breaker.window],
        [30, 300, 60].map(Duration::from_secs)
    );
    assert_eq!(breaker.max_repeats, 20);
}

#[test]
fn a_servers_own_timeout_is_a_day_at_most() {
    for (seconds, kept) in [(86_399, 86_399), (86_400, 86_400), (86_401, 86_400)] {
        let entry =
            format!(r#"{{"command": "x", "tool_timeout_sec": {seconds}, "startup_timeout_sec": {seconds}}}"#);
        let server = &Machine::new(&[]).load_entry(&entry).unwrap().servers[0];
        assert_eq!([server.call_timeout, server.start_timeout], [Some(Duration::from_secs(kept)); 2]);
    }
}

#[test]
fn a_stock_password_is_no_secret() {
    for (password, is_secret) in
        [("postgres", false), ("password", false), ("changeme", false), ("changeme2", true)]
    {
        let entry = format!(r#"{{"command": "x", "env": {{"DB_PASSWORD": "{password}"}}}}"#);
        let secrets = Machine::new(&[]).load_entry(&entry).unwrap().servers[0].secret_values();
        assert_eq!(secrets == [password], is_secret, "{password}");
    }
}
