//! Telling from a request alone whether its change will be drift, in time to warn whoever sent it.

use mooring_api::names;
use serde_json::Value;

use super::IgnoreRules;
use super::apply_body::{mark, replicas};
use super::exempt;
use super::spelling::is_placeholder;
use crate::attribution::changes;
use crate::directives::ApplyPolicy;
use crate::fields::{Difference, FieldSet, ManagedFields, People, Role};
use crate::hooks::is_hook;
use crate::id::ObjectId;
use crate::object::Object;
use crate::prune::added_protection;

/// True if turning `old` into `new` changes a declared field, or is a person's addition. A null `new` is a deletion.
/// With a null `manifest`, the declared fields are taken to be those that Mooring owns.
pub fn will_be_drift(
    id: &ObjectId,
    manifest: &Value,
    (old, new): (&Value, &Value),
    people: &People,
    ignore: &IgnoreRules,
) -> bool {
    if old.is_null() || is_hook(old) || old.is_terminating() {
        return false;
    }
    if new.is_null() {
        return !id.kind.is_job();
    }
    let (moorings, after) = (ManagedFields::of(old, people).moorings(), ManagedFields::of(new, people));
    let is_once = ApplyPolicy::of(old) == Ok(ApplyPolicy::Once);
    let known = after.fields(|_| true);
    let mut shared: FieldSet = added_protection(new, old).into_iter().map(mark).collect();
    for object in [old, new] {
        shared.extend(exempt::shared(&id.kind, manifest, object, &known));
        shared.extend(ignore.patterns(id).flat_map(|pattern| pattern.find(object, &known)));
    }
    shared.insert(mark(("annotations", names::EXTENDED)));
    changes(old, new).iter().filter(|change| !shared.encloses(&change.path)).any(|change| {
        let Difference { path, live, .. } = change;
        let is_declared = || *path != replicas() && path.get(manifest).is_some_and(|it| !is_placeholder(path, it));
        let is_added = || {
            live.is_some()
                && *path != replicas()
                && after.others(path).any(|entry| entry.role == Role::Person && entry.subresource.is_empty())
        };
        if is_once { change.is_mark() } else { moorings.touches(path) || is_declared() || is_added() }
    })
}
