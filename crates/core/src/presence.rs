//! Whether an operator looks after a source, by the Lease that every operator renews.

use jiff::{SignedDuration, Timestamp};
use mooring_api::{GitSource, names};
use serde_json::Value;

use crate::object::Object;

/// A Lease that has not been renewed for this long has no operator behind it.
pub const LEASE_DURATION: std::time::Duration = std::time::Duration::from_secs(15);

/// What a Lease says about a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// An operator renews it, and watches the source's namespace.
    Running,
    /// It was last written this long ago.
    Stopped(SignedDuration),
    /// Its operator does not watch the source's namespace.
    Elsewhere,
    /// It does not exist.
    NoLease,
}

/// The name of the Lease of the operator that has this source.
pub fn lease_of(source: &GitSource) -> &str {
    source.status.as_ref().and_then(|status| status.shard.as_deref()).unwrap_or(names::STANDALONE_LEASE)
}

/// Reads the Lease for a source in `namespace`. `now` is the API server's time, as are those in `managedFields`, so
/// neither the operator's clock nor the caller's matters.
pub fn presence(lease: Option<&Value>, namespace: &str, now: Timestamp) -> Presence {
    let Some(lease) = lease else { return Presence::NoLease };
    let own = lease.list("/metadata/managedFields").iter().filter(|entry| entry["manager"] == names::FIELD_MANAGER);
    let written = own.filter_map(|entry| entry.text("/time").parse::<Timestamp>().ok()).max();
    let age = now.duration_since(written.unwrap_or_default());
    let watched = lease.annotation(names::WATCHED_NAMESPACES).unwrap_or_default();
    if lease.text("/spec/holderIdentity").is_empty() || age.as_secs() > LEASE_DURATION.as_secs() as i64 {
        Presence::Stopped(age)
    } else if watched.is_empty() || watched.split(',').any(|name| name == namespace) {
        Presence::Running
    } else {
        Presence::Elsewhere
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn after(seconds: i64, holder: &str, watched: &str) -> Presence {
        let written = |manager, time| json!({"manager": manager, "time": time});
        let managed = [written("mooring", "1970-01-01T00:00:00Z"), written("kubectl-label", "1970-01-01T01:00:00Z")];
        let metadata = json!({"managedFields": managed, "annotations": {names::WATCHED_NAMESPACES: watched}});
        let lease =
            json!({"metadata": metadata, "spec": {"holderIdentity": holder, "renewTime": "2099-01-01T00:00:00Z"}});
        presence(Some(&lease), "shop", Timestamp::from_second(seconds).unwrap())
    }

    #[test]
    fn only_a_lease_that_is_held_renewed_and_for_the_namespace_counts() {
        assert_eq!(after(15, "pod", ""), Presence::Running);
        assert_eq!(after(15, "pod", "mooring-system,shop"), Presence::Running);
        assert_eq!(after(15, "pod", "shops"), Presence::Elsewhere);
        assert_eq!(after(16, "pod", ""), Presence::Stopped(SignedDuration::from_secs(16)));
        assert_eq!(after(1, "", ""), Presence::Stopped(SignedDuration::from_secs(1)));
    }
}
