//! Objects that are created once, and whose content is then left alone.

use mooring_api::names;
use serde_json::Value;

use super::apply_body::mark;
use crate::fields::{Difference, FieldSet, ManagedFields, People, diff};
use crate::marks::OWN_MARKS;
use crate::prune::{added_protection, protection_marks};

/// `live` with Mooring's marks and the marks against deletion that `manifest` has, and how it differs from that.
pub fn with_marks_of(manifest: &Value, live: &Value) -> (Value, Vec<Difference>) {
    let moorings = ManagedFields::of(live, &People::default()).fields(|entry| entry.manager == names::FIELD_MANAGER);
    let added = added_protection(live, manifest);
    let mut outcome = live.clone();
    for name in OWN_MARKS.into_iter().chain(protection_marks()) {
        let path = mark(name);
        match path.get(manifest) {
            _ if added.contains(&name) && !moorings.contains(&path) => {}
            Some(value) => path.set(&mut outcome, value.clone()),
            None if moorings.contains(&path) => path.remove(&mut outcome),
            None => {}
        }
    }
    let differences = diff(&outcome, live, &FieldSet::default());
    (outcome, differences)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_marks_follow_git_and_one_set_by_hand_stays() {
        let keep = "helm.sh/resource-policy";
        let owned = json!({"f:metadata": {"f:annotations": {format!("f:{}", names::PRUNE): {}}}});
        let live = json!({"data": {"a": "live"}, "metadata": {
            "annotations": {names::PRUNE: "disabled", keep: "keep", names::DIGEST: "1"},
            "managedFields": [{"manager": "mooring", "operation": "Apply", "fieldsV1": owned}],
        }});
        let manifest = json!({"data": {"a": "git"}, "metadata": {"annotations": {names::DIGEST: "2", "note": "new"}}});
        let (outcome, differences) = with_marks_of(&manifest, &live);
        assert_eq!(outcome["data"], live["data"]);
        assert_eq!(outcome["metadata"]["annotations"], json!({keep: "keep", names::DIGEST: "2"}));
        assert_eq!(differences.len(), 2);
    }
}
