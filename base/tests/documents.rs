//! The same faults, in each format, are reported on the right line.

use std::fs;

use ic_base::{Document, Format, MAX_FILE_BYTES, Problem};
use serde::Deserialize;

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Policy {
    rules: Vec<Rule>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    then: Verdict,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Allow,
    Deny,
}

/// In each sample, `name` is on line 3 and `then` on line 4.
const SAMPLES: [(Format, &str); 3] = [
    (Format::Json, "// note\n{\"rules\": [{\n  \"name\": \"no\",\n  \"then\": \"deny\",\n},]}\n"),
    (Format::Yaml, "# note\nrules:\n  - name: no\n    then: deny\n"),
    (Format::Toml, "# note\n[[rules]]\nname = \"no\"\nthen = \"deny\"\n"),
];

fn load(format: Format, text: &str) -> Result<Policy, Problem> {
    Document::parse("policy", text, format)?.deserialize()
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    for (format, clean) in SAMPLES {
        for text in [clean.to_owned(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
            let rules = vec![Rule { name: "no".into(), then: Verdict::Deny }];
            assert_eq!(load(format, &text), Ok(Policy { rules }));
            let document = Document::parse("policy", &text, format).unwrap();
            assert_eq!(document.problem_at(&["rules", "0", "then", "absent"], "", "").line, Some(4));
        }
    }
}

#[test]
fn a_misspelling_names_its_line_and_the_nearest_name() {
    for (format, text) in SAMPLES {
        let key = load(format, &text.replace("then", "thne")).unwrap_err();
        assert_eq!(key.to_string(), "policy:4: unknown key `thne`\n  fix: did you mean `then`?");
        let value = load(format, &text.replace("deny", "Deny")).unwrap_err();
        assert_eq!((value.line, value.fix.as_str()), (Some(4), "did you mean `deny`?"));
        let far = load(format, &text.replace("deny", "perhaps")).unwrap_err();
        assert_eq!(far.fix, "use one of `allow`, `deny`");
    }
}

#[test]
fn duplicate_keys_are_refused() {
    for (format, text) in SAMPLES {
        let problem = load(format, &text.replace("then", "name")).unwrap_err();
        assert_eq!(problem.line, Some(4), "{problem}");
        assert!(problem.cause.contains("duplicate"), "{problem}");
    }
}

#[test]
fn messages_hold_no_values_and_no_terminal_controls() {
    let wrong_type = load(Format::Json, r#"{"rules": "hunter2"}"#).unwrap_err();
    assert_eq!(wrong_type.cause, "`rules` has a string where a list belongs");
    let escape = load(Format::Json, r#"{"\u001b[2J\u202e": 1}"#).unwrap_err().to_string();
    assert!(escape.contains(r"\u{1b}[2J\u{202e}"), "{escape}");
}

#[test]
fn deep_nesting_is_refused() {
    let deep = "[".repeat(100_000);
    for (format, text) in [(Format::Json, &deep), (Format::Yaml, &deep), (Format::Toml, &format!("a={deep}"))]
    {
        assert!(Document::parse("deep", text, format).is_err());
    }
}

#[test]
fn unreadable_files_name_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("policy.json");
    let cause = |path| Document::load(path).unwrap_err().cause;
    assert_eq!(cause(&*path), "no such file");
    assert!(Document::load_if_present(&path).unwrap().is_none());
    assert!(cause(folder.path()).contains("not a regular file"));
    fs::write(&path, b"\xff\xfe{\0}\0").unwrap();
    assert_eq!(cause(&path), "is not UTF-8 text");
    fs::File::create(&path).unwrap().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert_eq!(cause(&path), "is larger than 32 MiB");
}
