//! JSON, with the comments and trailing commas that editors allow.

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use serde_json::{Map, Value};

use crate::outline::{Outline, Position};
use crate::{Problem, Source};

/// The JSON that is accepted. Looser forms are refused because a client would read them differently.
pub const JSON_SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(crate) fn parse(source: &Source) -> Result<Value, Problem> {
    tree(source)?.map_or(Ok(Value::Null), |tree| convert(tree, source))
}

pub(crate) fn outline(source: &Source) -> Option<Outline> {
    tree(source).ok()?.as_ref().map(outline_of)
}

fn tree(source: &Source) -> Result<Option<ast::Value<'_>>, Problem> {
    let parsed = jsonc_parser::parse_to_ast(source.text(), &CollectOptions::default(), &JSON_SYNTAX);
    parsed.map(|parsed| parsed.value).map_err(|error| {
        let fix = "check the commas, brackets and straight double quotes here; write a backslash as `\\\\`";
        Problem::new(source.path(), format!("not valid JSON: {}", error.kind()), fix)
            .on_line(error.line_display())
    })
}

fn convert(node: ast::Value<'_>, source: &Source) -> Result<Value, Problem> {
    let problem =
        |offset, cause: String, fix| Problem::new(source.path(), cause, fix).on_line(source.line_at(offset));
    Ok(match node {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(flag) => flag.value.into(),
        ast::Value::StringLit(text) => text.value.into(),
        ast::Value::NumberLit(number) => Value::Number(number.value.parse().map_err(|error| {
            problem(number.start(), format!("not a usable number: {error}"), "write a smaller number")
        })?),
        ast::Value::Array(list) => {
            list.elements.into_iter().map(|item| convert(item, source)).collect::<Result<_, _>>()?
        }
        ast::Value::Object(object) => {
            let mut map = Map::with_capacity(object.properties.len());
            for property in object.properties {
                let (offset, key) = (property.start(), property.name.into_string());
                if map.contains_key(&key) {
                    return Err(problem(offset, format!("duplicate key `{key}`"), "keep one of the two"));
                }
                map.insert(key, convert(property.value, source)?);
            }
            Value::Object(map)
        }
    })
}

fn outline_of(node: &ast::Value<'_>) -> Outline {
    Outline(match node {
        ast::Value::Array(list) => (list.elements.iter().enumerate())
            .map(|(index, item)| (index.to_string(), (Position::Offset(item.start()), outline_of(item))))
            .collect(),
        ast::Value::Object(object) => (object.properties.iter())
            .map(|p| (p.name.as_str().to_owned(), (Position::Offset(p.start()), outline_of(&p.value))))
            .collect(),
        _ => return Outline::default(),
    })
}
