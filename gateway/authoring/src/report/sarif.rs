//! SARIF 2.1.0, as code-scanning services read it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use url::Url;

use super::findings::{Finding, Report};

pub(crate) fn render(report: &Report) -> Value {
    let codes: BTreeSet<_> = report.remarks().map(|finding| finding.code).collect();
    let rules: Vec<_> = codes.into_iter().map(|code| json!({"id": code})).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "ic-gateway", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "automationDetails": {"id": format!("ic-gateway/{}/", report.command.replace(' ', "-"))},
            "results": report.remarks().map(result).collect::<Vec<_>>(),
        }],
    })
}

fn result(finding: &Finding) -> Value {
    // In a message, `[text](target)` is a link.
    let text = finding.full_text().replace("](", "\\](");
    let mut result =
        json!({"ruleId": finding.code, "level": finding.level.as_str(), "message": {"text": text}});
    if let Some(uri) = finding.file.as_deref().and_then(uri) {
        let region = json!({"startLine": finding.line.unwrap_or(1)});
        result["locations"] =
            json!([{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}]);
    }
    if !finding.data.is_empty() {
        result["properties"] = finding.data.clone().into();
    }
    result
}

/// Relative for a file under the current folder.
fn uri(file: &Path) -> Option<String> {
    let here = Url::from_directory_path(std::env::current_dir().ok()?).ok()?;
    let url = Url::from_file_path(std::path::absolute(file).ok()?).ok()?;
    Some(url.as_str().strip_prefix(here.as_str()).unwrap_or(url.as_str()).to_owned())
}
