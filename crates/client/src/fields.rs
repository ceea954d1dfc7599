//! Fields and objects for display: with secret values masked, and nothing shortened.

use mooring_api::{DriftedField, Time};
use mooring_core::fields::Difference;
use mooring_core::id::ObjectId;
use mooring_core::mask::{MASKED, Mask};
use serde_json::Value;

/// The differences with their values as text. A map or a list is written as YAML.
pub(crate) fn fields(id: &ObjectId, differences: &[Difference], mask: &Mask) -> Vec<DriftedField> {
    let show = |value: &Value| {
        let mut value = value.clone();
        mask.hide_in(&mut value, false);
        match value {
            _ if id.kind.is_secret() => MASKED.to_owned(),
            Value::String(text) => text,
            Value::Object(_) | Value::Array(_) => mooring_render::to_yaml(&value),
            other => other.to_string(),
        }
    };
    let field = |difference: &Difference| DriftedField {
        path: difference.path.show(mask, usize::MAX),
        desired: difference.desired.as_ref().map(show),
        live: difference.live.as_ref().map(show),
        manager: difference.manager.clone(),
        user: None,
        time: difference.time.map(Time),
    };
    differences.iter().map(field).collect()
}

/// The object with its secret values masked. Its kind, name and namespace stay readable.
pub(crate) fn masked(id: &ObjectId, mut object: Value, mask: &Mask) -> Value {
    let mask = if id.kind.is_secret() { Mask::of_secret(&object).with(mask) } else { mask.clone() };
    for (name, value) in object.as_object_mut().into_iter().flatten() {
        match name.as_str() {
            "apiVersion" | "kind" => {}
            "metadata" => {
                let entries = value.as_object_mut().into_iter().flatten().filter(|(name, _)| !name.starts_with("name"));
                entries.for_each(|(_, value)| mask.hide_in(value, false));
            }
            name => mask.hide_in(value, id.kind.is_secret() && !matches!(name, "type" | "immutable")),
        }
    }
    object
}
