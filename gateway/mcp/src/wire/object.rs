//! A JSON object whose members can be read and replaced while all the others stay as they were spelt.

use std::borrow::Cow;

use ic_base::json::{Key, Members};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// Serialises a value of our own making. Only a map with non-string keys could fail, and gives `null`.
pub fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// Members in their original order, each value still JSON text.
#[derive(Debug, Clone, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Cow<'a, RawValue>)>);

impl<'a> Object<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// `None` unless `json` is an object.
    pub fn parse(json: &'a RawValue) -> Option<Self> {
        serde_json::from_str(json.get()).ok()
    }

    /// The last member of that name, which is the one that most decoders keep.
    pub fn get(&self, key: &str) -> Option<&RawValue> {
        self.0.iter().rev().find(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    /// A member decoded as `T`; `None` if it is missing or of another type.
    pub fn read<'s, T: Deserialize<'s>>(&'s self, key: &str) -> Option<T> {
        serde_json::from_str(self.get(key)?.get()).ok()
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.read(key)
    }

    pub fn object(&self, key: &str) -> Option<Object<'_>> {
        self.read(key)
    }

    /// Replaces a member in place, or appends it.
    pub fn set(&mut self, key: impl Into<Cow<'a, str>>, value: &(impl Serialize + ?Sized)) {
        self.set_raw(key, Cow::Owned(raw(value)));
    }

    pub fn set_raw(&mut self, key: impl Into<Cow<'a, str>>, value: Cow<'a, RawValue>) {
        let key = key.into();
        let place = self.0.iter().position(|(name, _)| *name == key).unwrap_or(self.0.len());
        self.remove(&key);
        self.0.insert(place, (key, value));
    }

    #[must_use]
    pub fn with(mut self, key: &'a str, value: &(impl Serialize + ?Sized)) -> Self {
        self.set(key, value);
        self
    }

    pub fn remove(&mut self, key: &str) {
        self.retain(|name, _| name != key);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&str, &RawValue) -> bool) {
        self.0.retain(|(name, value)| keep(name, value));
    }

    /// Edits the `_meta` member, which is left out if it ends up empty.
    pub fn edit_meta(&mut self, edit: impl FnOnce(&mut Object<'_>)) {
        let mut meta = self.object("_meta").unwrap_or_default();
        edit(&mut meta);
        if meta.is_empty() {
            self.remove("_meta");
        } else {
            let meta = raw(&meta);
            self.set_raw("_meta", Cow::Owned(meta));
        }
    }

    /// Replaces each value for which `replacement` gives one.
    pub fn replace_values(&mut self, mut replacement: impl FnMut(&RawValue) -> Option<Box<RawValue>>) {
        for (_, value) in &mut self.0 {
            if let Some(new) = replacement(value) {
                *value = Cow::Owned(new);
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About as many bytes as the object takes when written.
    pub fn size(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.get().len() + 4).sum::<usize>() + 2
    }

    /// A copy to edit that shares this one's text.
    pub fn borrowed(&self) -> Object<'_> {
        Object(self.iter().map(|(name, value)| (Cow::Borrowed(name), Cow::Borrowed(value))).collect())
    }

    pub fn into_owned(self) -> Object<'static> {
        let own = |(name, value): (Cow<str>, Cow<RawValue>)| {
            (Cow::Owned(name.into_owned()), Cow::Owned(value.into_owned()))
        };
        Object(self.0.into_iter().map(own).collect())
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Members::<Key>(members) = Members::deserialize(deserializer)?;
        Ok(Self(members.into_iter().map(|(Key(name), value)| (name, Cow::Borrowed(value))).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_the_other_members_as_spelt() {
        let text = r#"{"z":1e2,"name":"a","big":123456789012345678901234567890,"cut":"\ud83d","name":"b"}"#;
        let mut object: Object = serde_json::from_str(text).unwrap();
        assert_eq!(object.string("name").as_deref(), Some("b"));
        object.set("name", "c");
        assert_eq!(
            raw(&object).get(),
            r#"{"z":1e2,"name":"c","big":123456789012345678901234567890,"cut":"\ud83d"}"#
        );
    }

    #[test]
    fn an_emptied_meta_is_left_out() {
        let mut object: Object = serde_json::from_str(r#"{"_meta":{"a":1},"b":2}"#).unwrap();
        object.edit_meta(|meta| meta.remove("a"));
        assert_eq!(raw(&object).get(), r#"{"b":2}"#);
    }
}
