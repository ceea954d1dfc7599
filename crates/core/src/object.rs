//! Reading the parts that every Kubernetes object has, from plain JSON.

use serde_json::Value;

/// Accessors for an object as JSON. What is missing or of the wrong type reads as absent.
pub trait Object {
    /// The string at a JSON pointer, or the empty string.
    fn text(&self, pointer: &str) -> &str;
    /// The entries of the list at a JSON pointer.
    fn list(&self, pointer: &str) -> &[Value];
    /// A label's value.
    fn label(&self, name: &str) -> Option<&str>;
    /// An annotation's value.
    fn annotation(&self, name: &str) -> Option<&str>;

    /// The name.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The namespace, or the empty string.
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// The UID.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// The resource version; empty for an object that is not stored.
    fn resource_version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    /// Whether the object is being deleted.
    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, name: &str) -> Option<&str> {
        self["metadata"]["labels"][name].as_str()
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self["metadata"]["annotations"][name].as_str()
    }
}

/// Sets an entry in the map `metadata.<map>`. One of the wrong type is left for the API server to reject.
pub fn set_metadata_entry(object: &mut Value, map: &str, key: &str, value: String) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        let entries = metadata.entry(map).or_insert(Value::Null);
        if entries.is_null() || entries.is_object() {
            entries[key] = value.into();
        }
    }
}
