//! The path to one field.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use crate::mask::Mask;
use crate::text;

/// A value that names a list entry, in a form that can be ordered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scalar {
    Text(String),
    /// Any other value, as JSON.
    Json(String),
}

impl Scalar {
    pub(crate) fn new(value: &Value) -> Self {
        value.as_str().map_or_else(|| Self::Json(value.to_string()), |text| Self::Text(text.to_owned()))
    }

    pub(crate) fn is(&self, value: &Value) -> bool {
        match self {
            Self::Text(text) => value.as_str() == Some(text),
            Self::Json(_) => *self == Self::new(value),
        }
    }

    pub(crate) fn to_value(&self) -> Value {
        match self {
            Self::Text(text) => text.as_str().into(),
            Self::Json(json) => serde_json::from_str(json).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) if text.is_empty() || text.trim() != text || text.contains([']', ',', '"', '\'']) => {
                self.to_value().fmt(f)
            }
            Self::Text(text) | Self::Json(text) => f.write_str(text),
        }
    }
}

/// One step down into an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Step {
    /// A field of a map.
    Field(String),
    /// The entry of a list that has these values.
    Key(BTreeMap<String, Scalar>),
    /// The entry of a set that is this value.
    Member(Scalar),
    /// The entry of a list at this position.
    Index(usize),
}

impl Step {
    /// Where in `items` this step leads. A manifest may leave out a key that has a default, such as `protocol`.
    pub(super) fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Field(_) => None,
            Self::Key(key) => {
                let exact = items.iter().position(|item| key.iter().all(|(name, value)| value.is(&item[name])));
                exact.or_else(|| items.iter().position(|item| self.fits(item)))
            }
            Self::Member(value) => items.iter().position(|item| value.is(item)),
            Self::Index(index) => (*index < items.len()).then_some(*index),
        }
    }

    /// Whether `item` has some of this key, and nothing against it.
    pub(crate) fn fits(&self, item: &Value) -> bool {
        let Self::Key(key) = self else { return false };
        let mut given = key.iter().filter(|(name, _)| !item[name].is_null()).peekable();
        given.peek().is_some() && given.all(|(name, value)| value.is(&item[name]))
    }

    pub(crate) fn get<'a>(&self, value: &'a Value) -> Option<&'a Value> {
        match (self, value) {
            (Self::Field(name), _) => value.get(name),
            (_, Value::Array(items)) => items.get(self.position(items)?),
            _ => None,
        }
    }

    pub(super) fn get_mut<'a>(&self, value: &'a mut Value) -> Option<&'a mut Value> {
        match (self, value) {
            (Self::Field(name), value) => value.get_mut(name),
            (_, Value::Array(items)) => self.position(items).and_then(|index| items.get_mut(index)),
            _ => None,
        }
    }
}

/// The path to a field, with list entries named by their key: `spec.containers[name=app].image`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub(crate) Vec<Step>);

impl FieldPath {
    /// The path through these map fields.
    pub(crate) fn of(fields: &[&str]) -> Self {
        Self(fields.iter().map(|&name| Step::Field(name.to_owned())).collect())
    }

    /// The path as text. The keys of list entries are values, so they are masked; the names of fields are not.
    pub fn show(&self, mask: &Mask, limit: usize) -> String {
        let hide = |value: &Scalar| match value {
            Scalar::Text(text) => Scalar::Text(mask.show(text, limit)),
            Scalar::Json(_) => value.clone(),
        };
        let steps = self.0.iter().map(|step| match step {
            Step::Key(key) => Step::Key(key.iter().map(|(name, value)| (name.clone(), hide(value))).collect()),
            Step::Member(value) => Step::Member(hide(value)),
            other => other.clone(),
        });
        text::line(&Self(steps.collect()).to_string(), limit)
    }

    pub(crate) fn join(&self, step: Step) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    pub(crate) fn prefix(&self, length: usize) -> Self {
        Self(self.0[..length].to_vec())
    }

    pub(crate) fn parent(&self) -> Self {
        self.prefix(self.0.len().saturating_sub(1))
    }

    /// Whether this is `other` or lies beneath it.
    pub(crate) fn starts_with(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// Whether the two lead to one value in `object`, however each names the entries of lists.
    pub fn is_same_place(&self, other: &Self, object: &Value) -> bool {
        self.get(object).zip(other.get(object)).is_some_and(|(one, other)| std::ptr::eq(one, other))
    }

    /// Whether one of the two lies within the other.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    pub(crate) fn is_list_entry(&self) -> bool {
        !matches!(self.0.last(), Some(Step::Field(_)) | None)
    }

    /// Whether this is a field that names its list entry, and so cannot go without it.
    pub(crate) fn is_key_field(&self) -> bool {
        matches!(&self.0[..], [.., Step::Key(key), Step::Field(name)] if key.contains_key(name))
    }

    /// The field's value in `object`.
    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(object, |value, step| step.get(value))
    }

    pub(crate) fn remove(&self, object: &mut Value) {
        let Some((last, parents)) = self.0.split_last() else { return };
        match (last, parents.iter().try_fold(object, |value, step| step.get_mut(value))) {
            (Step::Field(name), Some(Value::Object(map))) => drop(map.remove(name)),
            (_, Some(Value::Array(items))) => drop(last.position(items).map(|index| items.remove(index))),
            _ => {}
        }
    }

    /// Removes the field from a manifest, with each map that is then empty. Applying an empty map would claim it.
    pub(crate) fn release(&self, manifest: &mut Value) {
        self.remove(manifest);
        let parent = self.parent();
        let is_empty = parent.get(manifest).and_then(Value::as_object).is_some_and(|map| map.is_empty());
        if is_empty && !parent.is_list_entry() {
            parent.release(manifest);
        }
    }

    /// True if a list on the way has two entries with the key that this path names.
    pub(crate) fn is_ambiguous_in(&self, object: &Value) -> bool {
        let mut value = object;
        for step in &self.0 {
            if value.as_array().is_some_and(|items| items.iter().filter(|item| step.fits(item)).nth(1).is_some()) {
                return true;
            }
            let Some(next) = step.get(value) else { return false };
            value = next;
        }
        false
    }

    /// Sets the field, making maps on the way. Nothing happens if a list entry on the way is missing.
    pub(crate) fn set(&self, object: &mut Value, new: Value) {
        let mut value = object;
        for (depth, step) in self.0.iter().enumerate() {
            let only_fields_follow = self.0[depth..].iter().all(|step| matches!(step, Step::Field(_)));
            match (step, &mut *value) {
                (Step::Field(name), Value::Object(_) | Value::Null) if only_fields_follow => _ = &mut value[name],
                (_, Value::Array(items)) if depth + 1 == self.0.len() && step.position(items).is_none() => {
                    return items.push(new);
                }
                _ => {}
            }
            let Some(next) = step.get_mut(value) else { return };
            value = next;
        }
        *value = new;
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-/".contains(c));
        for (depth, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(name) if plain(name) => write!(f, "{}{name}", if depth == 0 { "" } else { "." })?,
                Step::Field(name) => write!(f, "[{}]", Value::from(name.as_str()))?,
                Step::Key(key) => {
                    let parts: Vec<_> = key.iter().map(|(name, value)| format!("{name}={value}")).collect();
                    write!(f, "[{}]", parts.join(","))?;
                }
                Step::Member(value) => write!(f, "[={value}]")?,
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn port() -> FieldPath {
        let key = [("port", json!(80)), ("protocol", json!("TCP"))];
        FieldPath::of(&["spec", "ports"]).join(Step::Key(key.map(|(n, v)| (n.to_owned(), Scalar::new(&v))).into()))
    }

    #[test]
    fn a_path_reads_as_people_would_write_it() {
        assert_eq!(port().to_string(), "spec.ports[port=80,protocol=TCP]");
        assert_eq!(FieldPath::of(&["data", "extra.conf"]).to_string(), r#"data["extra.conf"]"#);
    }

    #[test]
    fn an_entry_is_found_although_its_defaulted_key_is_left_out() {
        let object = json!({"spec": {"ports": [{"port": 80, "protocol": "UDP"}, {"port": 80, "name": "web"}]}});
        assert_eq!(port().get(&object).unwrap()["name"], "web");
    }

    #[test]
    fn setting_makes_maps_but_never_a_list_entry_on_the_way() {
        let mut object = json!({"spec": {"ports": []}});
        port().join(Step::Field("name".into())).set(&mut object, json!("web"));
        FieldPath::of(&["a", "b"]).set(&mut object, json!(1));
        assert_eq!(object, json!({"a": {"b": 1}, "spec": {"ports": []}}));
        port().set(&mut object, json!({"port": 80}));
        assert_eq!(object["spec"]["ports"], json!([{"port": 80}]));
        port().remove(&mut object);
        assert_eq!(object["spec"]["ports"], json!([]));
    }
}
