//! A set of fields, and its `FieldsV1` form in `managedFields`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::path::{FieldPath, Scalar, Step};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSet(BTreeSet<FieldPath>);

impl FieldSet {
    pub(crate) fn from_v1(fields: &Value) -> Self {
        fn read(node: &Value, path: &FieldPath, set: &mut BTreeSet<FieldPath>) {
            let Some(children) = node.as_object() else { return };
            if !path.0.is_empty() && (children.is_empty() || children.contains_key(".")) {
                set.insert(path.clone());
            }
            for (name, child) in children {
                if let Some(step) = read_step(name) {
                    read(child, &path.join(step), set);
                }
            }
        }
        let mut set = BTreeSet::new();
        read(fields, &FieldPath::default(), &mut set);
        Self(set)
    }

    pub(crate) fn to_v1(&self) -> Value {
        let mut root = Value::Object(Map::new());
        for path in &self.0 {
            let node = path.0.iter().fold(&mut root, |node, step| &mut node[write_step(step)]);
            *node = Value::Object(Map::new());
            if self.has_beneath(path) {
                node["."] = Value::Object(Map::new());
            }
        }
        root
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &FieldPath> {
        self.0.iter()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn insert(&mut self, path: FieldPath) {
        self.0.insert(path);
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&FieldPath) -> bool) {
        self.0.retain(keep);
    }

    pub(crate) fn contains(&self, path: &FieldPath) -> bool {
        self.0.contains(path)
    }

    /// The members at or beneath `path`.
    pub(crate) fn within<'a>(&'a self, path: &'a FieldPath) -> impl Iterator<Item = &'a FieldPath> {
        self.0.range(path..).take_while(|member| member.starts_with(path))
    }

    pub(crate) fn has_within(&self, path: &FieldPath) -> bool {
        self.within(path).next().is_some()
    }

    pub(crate) fn has_beneath(&self, path: &FieldPath) -> bool {
        self.within(path).any(|member| member != path)
    }

    /// Whether `path` is a member or lies beneath one.
    pub(crate) fn encloses(&self, path: &FieldPath) -> bool {
        (1..=path.0.len()).any(|length| self.contains(&path.prefix(length)))
    }

    /// Whether the set has some of `path`: a member within it, or a value around it that is owned as a whole.
    pub(crate) fn touches(&self, path: &FieldPath) -> bool {
        let is_whole = |around: FieldPath| self.contains(&around) && !self.has_beneath(&around);
        self.has_within(path) || (1..path.0.len()).any(|length| is_whole(path.prefix(length)))
    }

    /// The step to `item` in the list at `list`, if this set shows that the list has keys or is a set.
    pub(crate) fn entry_step(&self, list: &FieldPath, item: &Value) -> Option<Step> {
        let mut steps = self.within(list).filter_map(|member| member.0.get(list.0.len())).peekable();
        match steps.peek()? {
            Step::Key(sample) => {
                let given = sample.keys().filter(|name| !item[name].is_null());
                let key: BTreeMap<_, _> = given.map(|name| (name.clone(), Scalar::new(&item[name]))).collect();
                let known = if key.len() < sample.len() { steps.find(|step| step.fits(item)) } else { None };
                known.cloned().or_else(|| (!key.is_empty()).then_some(Step::Key(key)))
            }
            Step::Member(_) => Some(Step::Member(Scalar::new(item))),
            Step::Field(_) | Step::Index(_) => None,
        }
    }
}

impl FromIterator<FieldPath> for FieldSet {
    fn from_iter<I: IntoIterator<Item = FieldPath>>(paths: I) -> Self {
        Self(paths.into_iter().collect())
    }
}

impl Extend<FieldPath> for FieldSet {
    fn extend<I: IntoIterator<Item = FieldPath>>(&mut self, paths: I) {
        self.0.extend(paths);
    }
}

pub(crate) fn read_step(name: &str) -> Option<Step> {
    match name.split_once(':')? {
        ("f", field) => Some(Step::Field(field.to_owned())),
        ("k", json) => {
            let key: Map<String, Value> = serde_json::from_str(json).ok()?;
            Some(Step::Key(key.into_iter().map(|(name, value)| (name, Scalar::new(&value))).collect()))
        }
        ("v", json) => Some(Step::Member(Scalar::new(&serde_json::from_str(json).ok()?))),
        ("i", index) => index.parse().ok().map(Step::Index),
        _ => None,
    }
}

fn write_step(step: &Step) -> String {
    match step {
        Step::Field(name) => format!("f:{name}"),
        Step::Key(key) => {
            format!("k:{}", Value::Object(key.iter().map(|(name, value)| (name.clone(), value.to_value())).collect()))
        }
        Step::Member(value) => format!("v:{}", value.to_value()),
        Step::Index(index) => format!("i:{index}"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn sample() -> Value {
        json!({
            "f:metadata": {"f:finalizers": {".": {}, r#"v:"a/b""#: {}}},
            "f:spec": {"f:selector": {}, "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}},
        })
    }

    #[test]
    fn a_set_is_written_as_it_was_read() {
        assert_eq!(FieldSet::from_v1(&sample()).to_v1(), sample());
    }

    #[test]
    fn only_a_value_owned_as_a_whole_touches_what_is_inside_it() {
        let set = FieldSet::from_v1(&sample());
        assert!(set.touches(&FieldPath::of(&["spec"])));
        assert!(set.touches(&FieldPath::of(&["spec", "selector", "app"])));
        assert!(!set.touches(&FieldPath::of(&["metadata", "finalizers"]).join(Step::Member(Scalar::Text("c".into())))));
    }

    #[test]
    fn an_entry_without_its_defaulted_key_gets_the_known_one() {
        let (set, list) = (FieldSet::from_v1(&sample()), FieldPath::of(&["spec", "ports"]));
        let step = set.entry_step(&list, &json!({"port": 80})).unwrap();
        assert_eq!(list.join(step).to_string(), "spec.ports[port=80,protocol=TCP]");
    }
}
