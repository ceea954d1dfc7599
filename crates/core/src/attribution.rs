//! Which user made a change. The admission webhook sees requests, and not which of them are stored, so a name is used
//! only where the stored object shows that very change.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use mooring_api::{DriftedObject, names};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wildmatch::WildMatch;

use crate::fields::{Difference, Entry, FieldPath, ManagedFields, People, Role, diff};
use crate::marks::Key;
use crate::object::Object;
use crate::text;

/// The most changed fields of one request that can be recognised later.
const FIELDS: usize = 200;
/// Two requests for one version of an object that are this close may have been stored in either order.
const RACE: SignedDuration = SignedDuration::from_millis(50);
/// These act for the control plane, also where that runs with an administrator's credentials.
const CONTROL_PLANE_MANAGERS: [&str; 3] = ["kube-controller-manager", "kube-scheduler", "kubelet"];

/// The users that are no people.
#[derive(Clone, Debug)]
pub struct MachineUsers(Vec<WildMatch>);

impl MachineUsers {
    /// Kubernetes' own users and ServiceAccounts, and those of EKS, AKS and GKE.
    pub const DEFAULT: &str = "system:*,eks:*,aksService,hcpService,masterclient,*.gserviceaccount.com";

    /// The users that match one of these comma-separated globs.
    pub fn new(globs: &str) -> Self {
        Self(text::globs(globs))
    }

    /// True if this user is a person, going by the name and the field manager.
    pub fn is_person(&self, user: &str, manager: Option<&str>) -> bool {
        !self.0.iter().any(|glob| glob.matches(user)) && manager.is_none_or(|it| !CONTROL_PLANE_MANAGERS.contains(&it))
    }
}

impl Default for MachineUsers {
    fn default() -> Self {
        Self::new(Self::DEFAULT)
    }
}

/// A request to change or delete an object. It has no value and no path, only keyed hashes of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    /// Who sent it.
    pub user: String,
    /// Its field manager, if that is known.
    pub manager: Option<String>,
    /// When it was seen.
    pub time: Timestamp,
    /// The resource version that it was to change. A creation has none.
    pub version: Option<u64>,
    uid: String,
    is_deletion: bool,
    /// Each changed field with its new value, and each map and list around one.
    fields: BTreeSet<String>,
}

fn field_hash(key: &Key, is_around: bool, path: &FieldPath, object: &Value) -> String {
    let value = path.get(object).map(Value::to_string).unwrap_or_default();
    key.manifest_digest(format!("write {is_around} {path}\n{value}").as_bytes()).short()
}

impl Write {
    /// The request of `user` that turns `old` into `new`; a null stands for no object. `None` if it changes nothing.
    pub fn of(
        user: &str,
        manager: Option<&str>,
        (old, new): (&Value, &Value),
        key: &Key,
        time: Timestamp,
    ) -> Option<Self> {
        let mut write = Self {
            user: text::line(user, 256),
            manager: manager.map(|manager| text::line(manager, 128)),
            time,
            version: old.resource_version().parse().ok(),
            uid: if new.is_null() { old.uid() } else { new.uid() }.to_owned(),
            is_deletion: new.is_null(),
            fields: BTreeSet::new(),
        };
        if write.is_deletion {
            return Some(write);
        }
        let managed = ManagedFields::of(new, &People::default());
        let mut changes = changes(old, new);
        changes.truncate(FIELDS);
        // Without a name of its own, a request gets one from its user agent, which admission does not show.
        let has_set_it = |entry: &&Entry| {
            entry.role != Role::Mooring && changes.iter().any(|it| it.live.is_some() && entry.fields.touches(&it.path))
        };
        let setter = managed.0.iter().filter(has_set_it).max_by_key(|entry| entry.time);
        write.manager = write.manager.or(setter.map(|entry| entry.manager.clone()));
        // A difference is never as large as `spec` or `metadata`.
        let around: BTreeSet<_> =
            changes.iter().flat_map(|it| (2..it.path.0.len()).map(|length| it.path.prefix(length))).collect();
        write.fields.extend(changes.iter().map(|change| field_hash(key, false, &change.path, new)));
        write.fields.extend(around.iter().take(FIELDS).map(|path| field_hash(key, true, path, new)));
        (!changes.is_empty()).then_some(write)
    }
}

/// How `new` differs from `old`, with `old` as the desired side.
pub(crate) fn changes(old: &Value, new: &Value) -> Vec<Difference> {
    let mut known = ManagedFields::of(new, &People::default()).fields(|_| true);
    known.extend(ManagedFields::of(old, &People::default()).fields(|_| true).iter().cloned());
    let nothing = serde_json::json!({});
    diff(if old.is_null() { &nothing } else { old }, new, &known)
}

/// The requests that have been seen for one object since it last was in sync.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// Oldest first.
    writes: Vec<Write>,
    /// At this version the object was in sync. What was asked of an earlier one has been undone, or never stored.
    in_sync_at: Option<u64>,
}

impl Writes {
    /// The most requests that are kept for one object.
    pub const LIMIT: usize = 8;

    /// Takes note of a request.
    pub fn add(&mut self, write: Write) {
        if !self.writes.contains(&write) && write.version.is_none_or(|version| Some(version) >= self.in_sync_at) {
            self.writes.insert(self.writes.partition_point(|other| other.time <= write.time), write);
            self.writes.drain(..self.writes.len().saturating_sub(Self::LIMIT));
        }
    }

    /// Takes note that the object was in sync at this resource version.
    pub fn in_sync_at(&mut self, version: u64) {
        self.in_sync_at = Some(version);
        self.writes.retain(|write| write.version.is_some_and(|asked| asked >= version));
    }

    /// True if this request may still explain some drift.
    pub fn contains(&self, write: &Write) -> bool {
        self.writes.contains(write)
    }

    /// The managers under which people have written, by these requests and by the drift `reported` so far.
    pub fn managers_of_people(&self, reported: Option<&DriftedObject>, machines: &MachineUsers) -> Vec<String> {
        let seen = self.writes.iter().filter_map(|write| Some((&write.user, write.manager.as_ref()?)));
        let fields = reported.into_iter().flat_map(|object| &object.fields);
        let reported = fields.filter_map(|field| field.user.as_ref().zip(field.manager.as_ref()));
        let people = seen.chain(reported).filter(|(user, manager)| machines.is_person(user, Some(manager)));
        Vec::from_iter(people.map(|(_, manager)| manager.clone()).collect::<BTreeSet<_>>())
    }

    fn latest(&self, explains: impl Fn(&Write) -> bool) -> Option<&Write> {
        let mut candidates = self.writes.iter().rev().filter(|write| explains(write));
        let latest = candidates.next()?;
        let has_raced = |other: &Write| {
            other.user != latest.user
                && other.version == latest.version
                && latest.time.duration_since(other.time) < RACE
        };
        (!candidates.any(has_raced)).then_some(latest)
    }

    /// The request that made this difference of `live`.
    pub fn of_difference(&self, difference: &Difference, live: &Value, key: &Key) -> Option<&Write> {
        self.of_field(&difference.path, difference.manager.as_deref(), live, key)
    }

    /// The request that gave `live` its replica count.
    pub fn of_replicas(&self, live: &Value, key: &Key) -> Option<&Write> {
        self.of_field(&FieldPath::of(&["spec", "replicas"]), None, live, key)
    }

    /// The request that gave an annotation the value that `live` has.
    pub fn of_annotation(&self, name: &str, live: &Value, key: &Key) -> Option<&Write> {
        self.of_field(&FieldPath::of(&["metadata", "annotations", name]), None, live, key)
    }

    /// The request that gave a top-level field of the spec the value that `live` has.
    pub fn of_spec_field(&self, name: &str, live: &Value, key: &Key) -> Option<&Write> {
        self.of_field(&FieldPath::of(&["spec", name]), None, live, key)
    }

    fn of_field(&self, path: &FieldPath, manager: Option<&str>, live: &Value, key: &Key) -> Option<&Write> {
        if self.writes.is_empty() {
            return None;
        }
        let changed = (1..=path.0.len()).map(|length| field_hash(key, false, &path.prefix(length), live));
        let hashes: Vec<_> = changed.chain([field_hash(key, true, path, live)]).collect();
        let stored = live.resource_version().parse::<u64>().ok();
        self.latest(|write| {
            write.uid == live.uid()
                && write.version.zip(stored).is_none_or(|(asked, stored)| asked < stored)
                && write.manager.as_deref().zip(manager).is_none_or(|(sent, stored)| sent == stored)
                && hashes.iter().any(|hash| write.fields.contains(hash))
        })
    }

    /// The request that deleted the object, if it is known to have been there until `present_until`.
    pub fn of_deletion(&self, present_until: Option<Timestamp>) -> Option<&Write> {
        self.latest(|write| write.is_deletion && present_until.is_none_or(|time| write.time >= time))
    }
}

/// True if the request was Mooring's own, by the options that it was sent with.
pub fn is_moorings(options: &Value) -> bool {
    options["fieldManager"] == names::FIELD_MANAGER
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(version: u64, data: Value) -> Value {
        json!({"metadata": {"uid": "1", "resourceVersion": version.to_string()}, "data": data})
    }

    fn write(user: &str, second: i64, old: &Value, new: &Value) -> Write {
        Write::of(user, Some("tool"), (old, new), &Key::new(b"k"), Timestamp::from_second(second).unwrap()).unwrap()
    }

    fn user_of(writes: &Writes, name: &str, manager: Option<&str>, live: &Value) -> Option<String> {
        writes.of_field(&FieldPath::of(&["data", name]), manager, live, &Key::new(b"k")).map(|write| write.user.clone())
    }

    #[test]
    fn each_field_gets_the_user_whose_change_is_stored() {
        let (first, second) = (object(1, json!({"a": "git", "b": "git"})), object(2, json!({"a": "ann", "b": "git"})));
        let mut writes = Writes::default();
        writes.add(write("denied", 1, &first, &object(1, json!({"a": "other", "b": "git"}))));
        writes.add(write("ann", 2, &first, &second));
        writes.add(write("bob", 3, &second, &object(2, json!({"a": "ann"}))));
        let live = object(3, json!({"a": "ann"}));
        assert_eq!(user_of(&writes, "a", Some("tool"), &live).as_deref(), Some("ann"));
        assert_eq!(user_of(&writes, "b", None, &live).as_deref(), Some("bob"));
        assert_eq!(user_of(&writes, "a", Some("controller"), &live), None);
        assert_eq!(user_of(&writes, "a", None, &object(3, json!({"a": "unseen"}))), None);
        writes.in_sync_at(4);
        writes.add(write("ann", 2, &first, &second));
        assert_eq!(user_of(&writes, "a", None, &object(5, json!({"a": "ann"}))), None);
    }

    #[test]
    fn of_two_users_who_raced_to_the_same_value_neither_is_named() {
        let (old, new) = (object(1, json!({"a": "git"})), object(2, json!({"a": "x"})));
        let mut writes = Writes::default();
        ["ann", "bob"].into_iter().for_each(|user| writes.add(write(user, 1, &old, &new)));
        assert_eq!(user_of(&writes, "a", None, &new), None);
    }

    #[test]
    fn a_deletion_that_the_object_outlived_is_not_named() {
        let mut writes = Writes::default();
        writes.add(write("ann", 5, &object(1, json!({})), &Value::Null));
        assert!(writes.of_deletion(Timestamp::from_second(4).ok()).is_some());
        assert!(writes.of_deletion(Timestamp::from_second(6).ok()).is_none());
    }

    #[test]
    fn a_request_is_kept_without_its_values_and_paths() {
        let write = write("ann", 1, &object(1, json!({})), &object(1, json!({"password": "hunter2"})));
        let kept = json!(write).to_string();
        assert!(!kept.contains("hunter2"), "{kept}");
        assert!(!kept.contains("password"), "{kept}");
    }

    #[test]
    fn machines_and_the_control_plane_are_no_people() {
        let machines = MachineUsers::default();
        assert!(machines.is_person("ann@example.com", Some("OpenAPI-Generator")));
        assert!(!machines.is_person("system:serviceaccount:a:b", None));
        assert!(!machines.is_person("admin", Some("kube-controller-manager")));
    }
}
