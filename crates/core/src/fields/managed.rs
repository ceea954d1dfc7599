//! An object's `managedFields`: who set what, and what kind of writer each is.

use jiff::Timestamp;
use mooring_api::names;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{FieldPath, FieldSet};
use crate::object::Object;
use crate::ownership::TOOLS;
use crate::text;

/// The field managers behind which there is a person.
#[derive(Clone, Debug)]
pub struct People {
    tools: Vec<WildMatch>,
    /// The managers under which a person is known to have updated one object.
    witnessed: Vec<String>,
}

impl People {
    /// kubectl, k9s, Lens, Headlamp, browser consoles, the Kubernetes dashboard and Rancher.
    pub const DEFAULT: &str = "kubectl*,k9s,node-fetch,headlamp*,Mozilla,dashboard,rancher";

    /// The managers that match one of these comma-separated globs.
    pub fn new(globs: &str) -> Self {
        Self { tools: text::globs(globs), witnessed: Vec::new() }
    }

    /// The same for one object, which people have written to under these managers too. What a tool applies under a
    /// name of its own stays that tool's.
    pub fn with_witnessed(&self, managers: Vec<String>) -> Self {
        Self { witnessed: managers, ..self.clone() }
    }

    /// Whether this manager is a person's tool.
    pub fn include(&self, manager: &str) -> bool {
        self.tools.iter().any(|glob| glob.matches(manager))
    }
}

impl Default for People {
    fn default() -> Self {
        Self::new(Self::DEFAULT)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Mooring,
    Person,
    /// Flux, Argo CD or Helm.
    DeployTool,
    /// Whatever was there when the server began to track the object, whoever set it.
    Untracked,
    Controller,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub(crate) manager: String,
    pub(crate) role: Role,
    pub(crate) api_version: String,
    pub(crate) subresource: String,
    pub(crate) time: Option<Timestamp>,
    pub(crate) fields: FieldSet,
    /// The entry as it came, less its fields.
    head: Value,
}

impl Entry {
    pub(crate) fn is_autoscaler(&self) -> bool {
        self.subresource == "scale" && self.role != Role::Person
    }

    /// True if it has only what its manager sent. An update also gets the defaults that the server fills in.
    pub(crate) fn is_applied(&self) -> bool {
        self.head["operation"] == "Apply"
    }

    /// True if it has written Mooring's marks, as a tool does that restores the object from a backup.
    pub(crate) fn is_copy(&self) -> bool {
        self.role != Role::Mooring && self.fields.contains(&FieldPath::of(&["metadata", "annotations", names::OWNER]))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct ManagedFields(pub(crate) Vec<Entry>);

impl ManagedFields {
    pub(crate) fn of(object: &Value, people: &People) -> Self {
        let read = |entry: &Value| {
            let manager = entry.text("/manager");
            let role = match manager {
                names::FIELD_MANAGER if entry["operation"] == "Apply" => Role::Mooring,
                // What one of Mooring's own patches set is no more lasting than what a deploy tool left behind.
                names::FIELD_MANAGER => Role::DeployTool,
                "before-first-apply" => Role::Untracked,
                _ if people.include(manager) => Role::Person,
                _ if TOOLS.iter().any(|tool| tool.managers.contains(&manager)) => Role::DeployTool,
                _ if entry["operation"] == "Update" && people.witnessed.iter().any(|it| it == manager) => Role::Person,
                _ => Role::Controller,
            };
            let head = entry.as_object().into_iter().flatten().filter(|(name, _)| *name != "fieldsV1");
            Entry {
                manager: manager.to_owned(),
                role,
                api_version: entry.text("/apiVersion").to_owned(),
                subresource: entry.text("/subresource").to_owned(),
                time: entry.text("/time").parse().ok(),
                fields: FieldSet::from_v1(&entry["fieldsV1"]),
                head: head.map(|(name, value)| (name.clone(), value.clone())).collect(),
            }
        };
        Self(object.list("/metadata/managedFields").iter().map(read).collect())
    }

    /// The fields of the entries that `wanted` accepts.
    pub(crate) fn fields(&self, wanted: impl Fn(&Entry) -> bool) -> FieldSet {
        self.0.iter().filter(|entry| wanted(entry)).flat_map(|entry| entry.fields.iter().cloned()).collect()
    }

    pub(crate) fn moorings(&self) -> FieldSet {
        self.fields(|entry| entry.role == Role::Mooring)
    }

    /// The entries other than Mooring's that have some of `path`.
    pub(crate) fn others<'a>(&'a self, path: &'a FieldPath) -> impl Iterator<Item = &'a Entry> {
        self.0.iter().filter(|entry| entry.role != Role::Mooring && entry.fields.touches(path))
    }

    /// Gives Mooring alone `fields`, and the others for which `also` is true. Its next apply removes those that it omits.
    pub(crate) fn hand_to_mooring(&mut self, fields: &FieldSet, also: impl Fn(&FieldPath) -> bool, api_version: &str) {
        let moves = |path: &FieldPath| fields.contains(path) || also(path);
        let mut moved = fields.clone();
        for entry in self.0.iter_mut().filter(|entry| entry.role != Role::Mooring) {
            moved.extend(entry.fields.iter().filter(|path| moves(path)).cloned());
            entry.fields.retain(|path| !moves(path));
        }
        match self.0.iter_mut().find(|entry| entry.role == Role::Mooring) {
            Some(entry) => entry.fields.extend(moved.iter().cloned()),
            None => self.0.push(Entry {
                manager: names::FIELD_MANAGER.to_owned(),
                role: Role::Mooring,
                api_version: api_version.to_owned(),
                subresource: String::new(),
                time: None,
                fields: moved,
                head: json!({
                    "manager": names::FIELD_MANAGER, "operation": "Apply",
                    "apiVersion": api_version, "fieldsType": "FieldsV1",
                }),
            }),
        }
    }

    pub(crate) fn to_value(&self) -> Value {
        let write = |entry: &Entry| {
            let mut value = entry.head.clone();
            value["fieldsV1"] = entry.fields.to_v1();
            value
        };
        self.0.iter().filter(|entry| !entry.fields.is_empty()).map(write).collect()
    }
}
