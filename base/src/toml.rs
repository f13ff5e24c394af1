//! TOML.

use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::outline::{Outline, Position};
use crate::{Problem, Source};

pub(crate) fn parse(source: &Source) -> Result<Value, Problem> {
    toml::from_str(source.text()).map_err(|error| {
        let fix = "write `key = value` with text in straight quotes, and use each key once";
        Problem::new(source.path(), format!("not valid TOML: {}", error.message()), fix)
            .on_line(error.span().map(|span| source.line_at(span.start)))
    })
}

pub(crate) fn outline(source: &Source) -> Option<Outline> {
    Some(outline_of(&DeValue::Table(DeTable::parse(source.text()).ok()?.into_inner())))
}

fn outline_of(node: &DeValue<'_>) -> Outline {
    Outline(match node {
        DeValue::Array(list) => (list.iter().enumerate())
            .map(|(i, item)| {
                (i.to_string(), (Position::Offset(item.span().start), outline_of(item.get_ref())))
            })
            .collect(),
        DeValue::Table(table) => (table.iter())
            .map(|(key, value)| {
                (key.get_ref().to_string(), (Position::Offset(key.span().start), outline_of(value.get_ref())))
            })
            .collect(),
        _ => return Outline::default(),
    })
}
