//! The `sandbox` key, and srt's settings file.

use ic_config::{Network, SandboxConfig, SrtSettings};

use crate::machine::{Machine, causes};

fn entry(sandbox: &str) -> String {
    format!("{{\"command\": \"x\", \"sandbox\":\n{sandbox}}}")
}

#[test]
fn both_spellings_agree() {
    let machine = Machine::new(&[]);
    let paths = r#""allowWrite": ["./out/**", "${workspaceFolder}/b"], "denyRead": ["~/notes"]"#;
    let rest = r#""network": {"allowedDomains": ["*.Example.com", "127.0.0.1:80"]}, "sshAgent": true"#;
    let want = SandboxConfig {
        allow_write: vec![machine.path("out"), machine.path("b")],
        deny_read: vec![machine.environment.user_home.join("notes")],
        allowed_domains: vec!["*.example.com".into(), "127.0.0.1:80".into()],
        ssh_agent: true,
        ..SandboxConfig::default()
    };
    for sandbox in [format!("{{{paths}, {rest}}}"), format!("{{\"filesystem\": {{{paths}}}, {rest}}}")] {
        assert_eq!(machine.load_entry(&entry(&sandbox)).unwrap().servers[0].sandbox.as_ref(), Some(&want));
    }
}

#[test]
fn only_sandbox_false_opts_out() {
    let machine = Machine::new(&[]);
    let network = |entry: &str| Some(machine.load_entry(entry).unwrap().servers.remove(0).sandbox?.network);
    assert_eq!(network(&entry("false")), None);
    assert_eq!(network(&entry("null")), Some(Network::Ask));
    assert_eq!(network(&entry(r#"{"network": false}"#)), Some(Network::Off));
    assert_eq!(network(r#"{"command": "x", "sandboxEnabled": false}"#), Some(Network::Ask));
}

#[test]
fn vs_code_can_share_one_sandbox() {
    let text = r#"{"servers": {"s": {"command": "x", "sandboxEnabled": true}},
                   "sandbox": {"network": {"deniedDomains": ["a.example"]}}}"#;
    let server = Machine::new(&[]).load(".vscode/mcp.json", text).unwrap().servers.remove(0);
    assert_eq!(server.sandbox.unwrap().denied_domains, ["a.example"]);
}

#[test]
fn a_setting_that_would_not_take_effect_is_an_error() {
    let machine = Machine::new(&[("EMPTY", "")]);
    for (sandbox, says) in [
        (r#"{"denyReed": []}"#, "did you mean `denyRead`?"),
        (r#"{"filesystem": {"allow_write": []}}"#, "did you mean `allowWrite`?"),
        (r#"{"network": {"deniedDomain": []}}"#, "did you mean `deniedDomains`?"),
        (r#"{"network": true}"#, "list the hosts"),
        (r#"{"network": {"deniedDomains": ["https://a.example"]}}"#, "write a bare host"),
        (r#"{"denyRead": ["**/.env"]}"#, "patterns are not supported"),
        (r#"{"allowWrite": ["${EMPTY}/"]}"#, "set the variable"),
        (r#"{"allowWrite": ["${env:UNSET}/"]}"#, "set the variable"),
        (r#""false""#, "where a map belongs"),
    ] {
        let problem = machine.load_entry(&entry(sandbox)).unwrap_err();
        assert!(problem.to_string().contains(says), "{sandbox}: {problem}");
    }
}

#[test]
fn srt_settings() {
    let machine = Machine::new(&[]);
    let load = |text| SrtSettings::load(&machine.write("~/srt.json", text), &machine.environment);
    let settings = load(
        r#"{"network": {"allowedDomains": [], "deniedDomains": [], "allowUnixSockets": ["/run/x"], "allowLocalBinding": false},
            "filesystem": {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": []}, "allowPty": true}"#,
    )
    .unwrap();
    let (allow_write, deny_read) = (vec![machine.workspace().into()], vec![machine.path("~/.ssh")]);
    assert_eq!(settings.sandbox, SandboxConfig { allow_write, deny_read, ..SrtSettings::default().sandbox });
    assert_eq!(causes(&settings.warnings), ["`allowUnixSockets` is not supported"]);

    assert_eq!(load(r#"{"filesystem": {"denyWrit": []}}"#).unwrap_err().fix, "did you mean `denyWrite`?");
    assert_eq!(
        load(r#"{"credentials": {"files": []}}"#).unwrap_err().cause,
        "`credentials` is not supported"
    );
}
