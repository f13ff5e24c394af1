//! JUnit XML: one test case for each finding, of which the errors fail.

use std::io;

use ic_base::text::printable;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::findings::{Finding, Level, Report};

type Xml = Writer<Vec<u8>>;

pub(crate) fn render(report: &Report) -> anyhow::Result<String> {
    // CI systems take a suite with no cases for a fault.
    let nothing_found = [Finding::new(Level::Pass, "summary", &report.summary)];
    let findings = if report.findings.is_empty() { &nothing_found[..] } else { &report.findings };
    let failures = findings.iter().filter(|finding| finding.level == Level::Error).count().to_string();
    let (name, tests) = (format!("ic-gateway {}", report.command), findings.len().to_string());
    let totals = [("name", &*name), ("tests", &tests), ("failures", &failures), ("errors", "0")];

    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals).write_inner_content(|xml| {
        let suite = xml.create_element("testsuite").with_attributes(totals);
        suite.write_inner_content(|xml| findings.iter().try_for_each(|finding| case(xml, finding))).map(drop)
    })?;
    Ok(String::from_utf8(xml.into_inner())?)
}

fn case(xml: &mut Xml, finding: &Finding) -> io::Result<()> {
    let message = printable(&finding.message);
    let file = finding.file.as_ref().and_then(|file| file.to_str()).map(printable);
    let line = finding.line.map(|line| line.to_string());
    let case = xml
        .create_element("testcase")
        .with_attributes([("classname", finding.code), ("name", &message)])
        .with_attributes(file.as_deref().map(|file| ("file", file)))
        .with_attributes(line.as_deref().map(|line| ("line", line)));
    if finding.level == Level::Pass {
        return case.write_empty().map(drop);
    }
    let text = finding.place().map(|place| place + ": ").unwrap_or_default() + &finding.full_text();
    let body = |xml: &mut Xml| {
        let element = match finding.level {
            Level::Error => xml.create_element("failure").with_attribute(("message", &*message)),
            _ => xml.create_element("system-out"),
        };
        element.write_text_content(BytesText::new(&text)).map(drop)
    };
    case.write_inner_content(body).map(drop)
}
