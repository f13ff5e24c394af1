//! A JSON document that can be edited in place. Whatever is not edited keeps its bytes.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use ic_base::json::{Members, span};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::refusal::Refused;

const MAX_VALUES: usize = 1_000_000;
/// Each level that is opened reads its text again. Tools' arguments and schemas are never opened.
const MAX_OPENED_DEPTH: usize = 16;

/// A value, split into its children when they are first asked for.
///
/// Member names are compared without case and underscores, as Go's and Google's parsers compare them.
pub(super) struct Node<'a> {
    text: Cow<'a, str>,
    depth: usize,
    children: Option<Vec<Child<'a>>>,
}

struct Child<'a> {
    /// Empty in an array.
    name: String,
    /// The text from the previous comma up to the value. `after` is the text from the value up to the next comma.
    before: Cow<'a, str>,
    after: &'a str,
    node: Node<'a>,
}

impl<'a> Node<'a> {
    /// Accepts only one object that every parser reads alike.
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, Refused> {
        let text = str::from_utf8(body).map_err(|_| Refused::malformed("it is not UTF-8"))?;
        let mut parser = serde_json::Deserializer::from_str(text);
        let checked = StrictCheck(&Cell::new(0)).deserialize(&mut parser).and_then(|()| parser.end());
        checked.map_err(Refused::malformed)?;
        let root = Self { text: text.trim_ascii().into(), depth: 0, children: None };
        if root.is_object() { Ok(root) } else { Err(Refused::malformed("it is not a JSON object")) }
    }

    pub(super) fn is_object(&self) -> bool {
        self.text.starts_with('{')
    }

    pub(super) fn is_array(&self) -> bool {
        self.text.starts_with('[')
    }

    pub(super) fn as_string(&self) -> Option<String> {
        serde_json::from_str(&self.text).ok()
    }

    /// The member, unless it is absent or null.
    pub(super) fn get(&mut self, name: &str) -> Result<Option<&mut Self>, Refused> {
        let member = self.open()?.iter_mut().find(|child| is_named(&child.name, name));
        Ok(member.map(|child| &mut child.node).filter(|node| node.text != "null"))
    }

    pub(super) fn string(&mut self, name: &str) -> Result<Option<String>, Refused> {
        let wrong = || Refused::malformed(format!("`{name}` is not a string"));
        self.get(name)?.map(|node| node.as_string().ok_or_else(wrong)).transpose()
    }

    /// Some servers take `1` or `"yes"` for true, so only a real boolean will do.
    pub(super) fn flag(&mut self, name: &str) -> Result<bool, Refused> {
        match self.get(name)?.map(|node| &*node.text) {
            None | Some("false") => Ok(false),
            Some("true") => Ok(true),
            Some(_) => Err(Refused::malformed(format!("`{name}` is not true or false"))),
        }
    }

    pub(super) fn names(&mut self) -> Result<Vec<String>, Refused> {
        Ok(self.open()?.iter().map(|child| child.name.clone()).collect())
    }

    pub(super) fn is_empty(&mut self) -> Result<bool, Refused> {
        Ok(self.open()?.is_empty())
    }

    pub(super) fn remove(&mut self, name: &str) -> Result<(), Refused> {
        self.open()?.retain(|child| !is_named(&child.name, name));
        Ok(())
    }

    pub(super) fn set(&mut self, name: &str, value: &Value) -> Result<(), Refused> {
        let before = format!("{}:", Value::from(name)).into();
        let child = Child { name: name.to_owned(), before, after: "", node: Self::from(value) };
        let children = self.open()?;
        match children.iter_mut().find(|child| is_named(&child.name, name)) {
            Some(old) if old.name == name => old.node = child.node,
            Some(old) => *old = child,
            None => children.push(child),
        }
        Ok(())
    }

    /// Visits the objects that the member `name` lists, and removes those for which `keep` is false.
    /// Google's parser takes a lone object for a list of one, so this does too.
    pub(super) fn retain(
        &mut self,
        name: &str,
        mut keep: impl FnMut(&mut Self) -> Result<bool, Refused>,
    ) -> Result<(), Refused> {
        let Some(list) = self.get(name)? else { return Ok(()) };
        if list.is_object() {
            return if keep(list)? { Ok(()) } else { self.remove(name) };
        }
        let items = list.open()?;
        for mut item in std::mem::take(items) {
            if item.node.is_array() {
                return Err(Refused::malformed(format!("`{name}` holds a list within a list")));
            }
            if !item.node.is_object() || keep(&mut item.node)? {
                items.push(item);
            }
        }
        Ok(())
    }

    /// Like [`Node::retain`], but keeps every object.
    pub(super) fn each(
        &mut self,
        name: &str,
        mut visit: impl FnMut(&mut Self) -> Result<(), Refused>,
    ) -> Result<(), Refused> {
        self.retain(name, |item| visit(item).map(|()| true))
    }

    pub(super) fn write(&self, out: &mut String) {
        let Some(children) = self.children.as_ref().filter(|_| self.is_object() || self.is_array()) else {
            return out.push_str(&self.text);
        };
        let inside = &self.text[1..self.text.len() - 1];
        out.push_str(&self.text[..1]);
        for (index, child) in children.iter().enumerate() {
            out.push_str(if index == 0 { "" } else { "," });
            out.push_str(&child.before);
            child.node.write(out);
            out.push_str(child.after);
        }
        out.push_str(if inside.trim_ascii().is_empty() { inside } else { "" });
        out.push_str(&self.text[self.text.len() - 1..]);
    }

    /// A scalar has no children, and neither has a value that we put in.
    fn open(&mut self) -> Result<&mut Vec<Child<'a>>, Refused> {
        if let (None, Cow::Borrowed(text)) = (&self.children, &self.text)
            && (self.is_object() || self.is_array())
        {
            self.children = Some(split(text, self.depth + 1)?);
        }
        Ok(self.children.get_or_insert_default())
    }
}

impl From<&Value> for Node<'_> {
    fn from(value: &Value) -> Self {
        let text = value.to_string();
        Self { text: text.into(), depth: 0, children: None }
    }
}

fn folded(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase())
}

pub(super) fn is_named(written: &str, name: &str) -> bool {
    folded(written).eq(folded(name))
}

fn split(text: &str, depth: usize) -> Result<Vec<Child<'_>>, Refused> {
    if depth > MAX_OPENED_DEPTH {
        return Err(Refused::malformed("its content is nested too deeply"));
    }
    let members = if text.starts_with('{') {
        serde_json::from_str(text).map(|members: Members<String>| members.0)
    } else {
        serde_json::from_str(text)
            .map(|all: Vec<&RawValue>| all.into_iter().map(|it| (String::new(), it)).collect())
    };
    let (mut children, mut seen, mut from) = (Vec::new(), HashSet::new(), 1);
    for (name, value) in members.map_err(Refused::malformed)? {
        if text.starts_with('{') && !(name.is_ascii() && seen.insert(folded(&name).collect::<Vec<_>>())) {
            return Err(Refused::malformed("a key could be taken for another key"));
        }
        let Range { start, end } = span(text, value);
        let separator = text.len() - text[end..].trim_ascii_start().len();
        let node = Node { text: value.get().into(), depth, children: None };
        children.push(Child { name, before: text[from..start].into(), after: &text[end..separator], node });
        from = separator + 1;
    }
    Ok(children)
}

/// Counts the values and refuses a repeated key. Its errors quote nothing, since they are logged.
#[derive(Clone, Copy)]
struct StrictCheck<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for StrictCheck<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.0.replace(self.0.get() + 1) == MAX_VALUES {
            return Err(de::Error::custom(format!("it holds over {MAX_VALUES} values")));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for StrictCheck<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = map.next_key::<String>()? {
            if !seen.insert(key) {
                return Err(de::Error::custom("a key is repeated"));
            }
            map.next_value_seed(self)?;
        }
        Ok(())
    }
}
