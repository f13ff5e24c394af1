//! Budgets, base URLs and OpenRouter profiles in `config.json`.

use secrecy::ExposeSecret;

use crate::machine::Machine;

const CONFIG: &str = "~/.ironcurtain/config.json";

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
    let urls = ["OPENAI_BASE_URL", "GOOGLE_API_BASE_URL"].map(|it| settings.model_base_url(it, environment));
    assert_eq!(urls, [None, Some("http://b.test")]);
    assert_eq!(settings.models.openrouter.unwrap().preference.unwrap()["allow_fallbacks"], false);
}
