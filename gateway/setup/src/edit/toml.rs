//! Edits TOML text.

use serde_json::Value;
use toml_edit::{DocumentMut, InlineTable, Item, Table, TableLike};

use super::change::Change;

pub(super) fn edit(text: &str, parents: &[&str], key: &str, change: &Change<'_>) -> Option<String> {
    let mut document: DocumentMut = text.parse().ok()?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    let mut is_inline = false;
    for parent in parents {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let item = table.entry(parent).or_insert(Item::Table(implicit));
        is_inline = item.is_inline_table();
        table = item.as_table_like_mut()?;
    }
    let comments = comments_above(table, key);
    let old = table.remove(key);
    if let Change::Set(value) = change {
        let mut item = Item::Value(convert(value)?);
        if !is_inline {
            let mut new = item.into_table().ok()?;
            new.set_position(old.as_ref().and_then(Item::as_table).and_then(Table::position));
            item = Item::Table(new);
        }
        table.insert(key, item);
    }
    // toml_edit holds a comment as part of the table below it, so it would vanish with that table.
    let mut result = document.to_string();
    if comments.contains('#') {
        let common = text.lines().zip(result.lines()).take_while(|(old, new)| old == new).count();
        let offset = result.split_inclusive('\n').take(common).map(str::len).sum();
        result.insert_str(offset, &format!("{}\n", comments.trim()));
    }
    Some(result)
}

fn comments_above(table: &dyn TableLike, key: &str) -> String {
    let Some((key, item)) = table.get_key_value(key) else { return String::new() };
    let decor = item.as_table().map_or(key.leaf_decor(), Table::decor);
    decor.prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default().to_owned()
}

fn convert(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map(Into::into).or(number.as_f64().map(Into::into))?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(convert).collect::<Option<_>>()?,
        Value::Object(map) => map
            .iter()
            .map(|(key, value)| Some((key, convert(value)?)))
            .collect::<Option<InlineTable>>()?
            .into(),
    })
}
