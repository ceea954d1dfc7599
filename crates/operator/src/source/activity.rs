//! `status.activity`: the changes of the spec, the pins and the approvals.

use mooring_api::{Activity, ActivityType, GitSource, Time, names};
use mooring_core::history::changed_fields;
use mooring_core::record::Record;
use mooring_core::select::pin;
use mooring_core::text;

use super::object::Source;
use super::users;
use crate::backoff::this_second;

const PIN_BYTES: usize = 200;

/// The changes to the GitSource that are not on record yet.
pub(super) struct Edits(Vec<Activity>);

fn now(type_: ActivityType) -> Activity {
    Activity::new(type_, Time(this_second()), None)
}

impl Edits {
    /// Starts with the change of the spec that was made while no operator ran, if there is one.
    pub(super) fn new(source: &Source) -> Self {
        let seen = source.stored_status().observed_generation;
        let has_changed = seen > 0 && source.object().metadata.generation > Some(seen);
        Self(Vec::from_iter(has_changed.then(|| now(ActivityType::SpecChanged))))
    }

    pub(super) fn add(&mut self, before: &GitSource, after: &GitSource) {
        if before.spec != after.spec {
            let mut activity = now(ActivityType::SpecChanged);
            activity.fields = changed_fields(&before.spec, &after.spec);
            self.0.push(activity);
        }
        if pin(before) != pin(after) {
            let mut activity = now(if pin(after).is_some() { ActivityType::Pinned } else { ActivityType::Unpinned });
            activity.revision = pin(after).map(|revision| text::line(revision, PIN_BYTES));
            self.0.push(activity);
        }
    }

    pub(super) async fn record(&mut self, source: &Source, record: &mut Record) {
        for mut activity in std::mem::take(&mut self.0) {
            activity.user = match activity.type_ {
                ActivityType::SpecChanged => Box::pin(users::of_spec(source, &activity.fields)).await,
                _ => Box::pin(users::of_annotation(source, names::PINNED)).await,
            };
            record.add_activity(activity);
        }
    }
}

/// Records that `revision`, or its deletions, have gone ahead by an approval.
pub(super) fn approved(record: &mut Record, revision: &str, type_: ActivityType, user: Option<String>) {
    let mut activity = Activity::new(type_, Time(this_second()), user);
    activity.revision = Some(revision.to_owned());
    record.add_activity(activity);
}
