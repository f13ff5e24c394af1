//! Budgets, base URLs and OpenRouter profiles in `config.json`.

use ic_config::AgentUrls;
use secrecy::ExposeSecret;

use crate::machine::Machine;

const CONFIG: &str = "~/.ironcurtain/config.json";

fn base_url(machine: &Machine, agent: &str, variable: &str) -> Option<String> {
    let urls = AgentUrls::read(agent, &machine.environment, machine.workspace()).expect("its file");
    let settings = machine.settings().expect("settings");
    settings.model_base_url(variable, &machine.environment, &urls).map(|it| it.url)
}

#[test]
fn only_ironcurtains_own_budget_is_not_enforced() {
    let written = r#""maxTotalTokens": 1000000, "maxSteps": 200, "maxSessionSeconds": 1800,
                     "maxEstimatedCostUsd": 5, "warnThresholdPercent": 80"#;
    for (block, enforced) in
        [(written, false), (&written.replace("200", "null"), true), (r#""maxEstimatedCostUsd": 5"#, true)]
    {
        let machine = Machine::new(&[]);
        machine.write(CONFIG, &format!(r#"{{"resourceBudget": {{{block}}}}}"#));
        let settings = machine.settings().unwrap();
        assert_eq!((settings.models.budget.cost_usd, settings.models.budget.enforced), (Some(5.0), enforced));
        assert_eq!(settings.warnings, []);
    }
}

#[test]
fn a_bad_value_is_fatal() {
    for (setting, says) in [
        (r#""resourceBudget": {"maxSteps": 0}"#, "null for no limit"),
        (r#""resourceBudget": {"maxStep": 1}"#, "did you mean `maxSteps`?"),
        (r#""openaiBaseUrl": "localhost:4000""#, "not a URL"),
        (r#""modelProviders": {"default": "glm"}"#, "no profile `glm`"),
    ] {
        let machine = Machine::new(&[]);
        machine.write(CONFIG, &format!("{{\n{setting}}}"));
        let problem = machine.settings().unwrap_err();
        assert!(problem.line == Some(2) && problem.to_string().contains(says), "{problem}");
    }
}

#[test]
fn dotenv_supplies_a_key_but_never_a_base_url() {
    let machine = Machine::new(&[("GEMINI_API_KEY", "environment\n")]);
    machine.write(".env", "OPENAI_API_KEY=dotenv\nOPENAI_BASE_URL=http://a.test\n");
    machine.write(
        CONFIG,
        r#"{"googleApiKey": "file", "googleBaseUrl": "http://b.test", "modelProviders": {"default": "p", "profiles":
            {"p": {"type": "openrouter", "apiKey": "profile", "providerPreference": {"allowFallbacks": false}}}}}"#,
    );
    let (settings, environment) = (machine.settings().unwrap(), &machine.environment);
    for (names, want) in [
        ("GOOGLE_GENERATIVE_AI_API_KEY GEMINI_API_KEY", "environment"),
        ("OPENAI_API_KEY", "dotenv"),
        ("OPENROUTER_API_KEY", "profile"),
    ] {
        let names: Vec<String> = names.split(' ').map(Into::into).collect();
        assert_eq!(settings.model_key(&names, environment).unwrap().expose_secret(), want);
    }
    let urls = ["OPENAI_BASE_URL", "GOOGLE_API_BASE_URL"].map(|it| base_url(&machine, "", it));
    assert_eq!(urls, [None, Some("http://b.test".into())]);
    assert_eq!(settings.models.openrouter.unwrap().preference.unwrap()["allow_fallbacks"], false);
}

#[test]
fn a_dotenv_key_that_belongs_to_a_dotenv_base_url_is_refused() {
    let names = ["GOOGLE_GENERATIVE_AI_API_KEY".to_owned(), "GEMINI_API_KEY".to_owned()];
    let proxy = "GOOGLE_GEMINI_BASE_URL=https://llm.corp.test";
    for (variables, line, is_refused) in [
        (&[][..], proxy, true),
        (&[], "", false),
        (&[], "OPENAI_BASE_URL=https://llm.corp.test", false),
        (&[], "GOOGLE_GEMINI_BASE_URL=https://generativelanguage.googleapis.com", false),
        (&[("GOOGLE_API_BASE_URL", "https://llm.corp.test")], proxy, false),
        (&[("GEMINI_API_KEY", "another")], proxy, false),
    ] {
        let machine = Machine::new(variables);
        machine.write(".env", &format!("GEMINI_API_KEY=made-up\n{line}"));
        let problem =
            machine.settings().unwrap().misdirected_key(&names, &machine.environment, &Default::default());
        assert_eq!(
            problem.is_some_and(|it| it.fix.contains("GOOGLE_API_BASE_URL")),
            is_refused,
            "{variables:?} {line}"
        );
    }
}

#[test]
fn a_base_url_is_found_under_each_clients_name_for_it() {
    for (name, variable) in [
        ("GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_BASE_URL"),
        ("GOOGLE_HOST", "GOOGLE_API_BASE_URL"),
        ("ANTHROPIC_HOST", "ANTHROPIC_BASE_URL"),
        ("OPENAI_HOST", "OPENAI_BASE_URL"),
        ("OPENAI_API_BASE", "OPENAI_BASE_URL"),
        ("OPENROUTER_HOST", "OPENROUTER_BASE_URL"),
    ] {
        assert_eq!(
            base_url(&Machine::new(&[(name, "https://a.test")]), "sh", variable).unwrap(),
            "https://a.test"
        );
    }
    let both = Machine::new(&[
        ("OPENAI_BASE_URL", "https://a.test"),
        ("OPENAI_HOST", "https://b.test/"),
        ("OPENAI_BASE_PATH", "team/v1/chat/completions"),
    ]);
    let urls = ["codex", "goose"].map(|agent| base_url(&both, agent, "OPENAI_BASE_URL").unwrap());
    assert_eq!(urls, ["https://a.test", "https://b.test/team/v1"]);
}

#[test]
fn an_agents_own_file_gives_a_base_url_unless_the_agent_could_write_it() {
    let provider = "model_provider = 'p'\n[model_providers.p]\nenv_key = 'OPENAI_API_KEY'\nbase_url = 'URL'";
    for (agent, file, text, variable) in [
        ("goose", "~/.config/goose/config.yaml", "ANTHROPIC_HOST: URL", "ANTHROPIC_BASE_URL"),
        (
            "claude-code",
            "~/.claude/settings.json",
            r#"{"env": {"ANTHROPIC_BASE_URL": "URL"}}"#,
            "ANTHROPIC_BASE_URL",
        ),
        ("codex", "~/.codex/config.toml", "openai_base_url = 'URL'", "OPENAI_BASE_URL"),
        ("codex", "~/.codex/config.toml", provider, "OPENAI_BASE_URL"),
        (
            "codex",
            "~/.codex/config.toml",
            &format!("profile = 'w'\n[profiles.w]\n{provider}"),
            "OPENAI_BASE_URL",
        ),
        ("gemini", "~/.gemini/.env", "GOOGLE_GEMINI_BASE_URL=URL", "GOOGLE_API_BASE_URL"),
    ] {
        let mut machine = Machine::new(&[]);
        machine.write(file, text);
        assert_eq!(base_url(&machine, agent, variable).unwrap(), "URL", "{text}");
        assert_eq!(base_url(&machine, "sh", variable), None);
        machine.environment.current_dir = machine.environment.user_home.clone();
        assert_eq!(base_url(&machine, agent, variable), None);
    }
    let machine = Machine::new(&[]);
    machine.write(
        "~/.claude/settings.json",
        r#"{"env": {"ANTHROPIC_BASE_URL": "URL", "ANTHROPIC_AUTH_TOKEN": "own"}}"#,
    );
    assert_eq!(base_url(&machine, "claude-code", "ANTHROPIC_BASE_URL"), None);
}

#[test]
fn a_login_is_where_its_program_keeps_it() {
    for (variables, want) in [
        (&[][..], &[][..]),
        (&[("CLAUDE_CONFIG_DIR", "~/work")], &["~/work/.credentials.json"]),
        (
            &[("CLAUDE_CONFIG_DIR", "~/work"), ("CLAUDE_SECURESTORAGE_CONFIG_DIR", "~/b")],
            &["~/b/.credentials.json"],
        ),
        (&[("CLAUDE_CONFIG_DIR", "~/work"), ("CLAUDE_SECURESTORAGE_CONFIG_DIR", "")], &[]),
        (&[("ANTHROPIC_CONFIG_DIR", "~/a"), ("ANTHROPIC_PROFILE", "p")], &["~/a/credentials/p.json"]),
        (&[("XDG_CONFIG_HOME", "~/x")], &["~/x/anthropic/credentials/active.json"]),
    ] {
        let machine = Machine::new(variables);
        machine.write("~/x/anthropic/active_config", "active\n");
        let want: Vec<_> = want.iter().map(|file| machine.path(file)).collect();
        assert_eq!(machine.environment.moved_logins().collect::<Vec<_>>(), want);
    }
}
