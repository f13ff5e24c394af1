//! YAML 1.2. Only `true` and `false` are booleans, so a value such as `no` stays text.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Options, Spanned, UserMessageFormatter};

use crate::outline::{Outline, Position};
use crate::{Problem, Source};

pub(crate) fn parse(source: &Source) -> Result<Value, Problem> {
    serde_saphyr::from_str_with_options(source.text(), options()).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        let fix =
            "indent with spaces, use each key once, and quote a value that starts with `*` or holds `: `";
        Problem::new(source.path(), format!("not valid YAML: {message}"), fix)
            .on_line(error.location().map(|location| location.line() as usize))
    })
}

pub(crate) fn outline(source: &Source) -> Option<Outline> {
    serde_saphyr::from_str_with_options(source.text(), options()).ok()
}

fn options() -> Options {
    let mut options = Options::default();
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    // A snippet would print the neighbouring lines, which may hold secrets.
    options.with_snippet = false;
    options
}

fn position<T>(node: &Spanned<T>) -> Position {
    Position::Line(node.referenced.line() as usize)
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Outline::default())
    }
}

macro_rules! leaves {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any YAML value")
    }

    leaves!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.insert(self.0.len().to_string(), (position(&item), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, children)) = entries.next_entry::<Spanned<String>, Self>()? {
            let position = position(&key);
            self.0.insert(key.value, (position, children));
        }
        Ok(self)
    }
}
