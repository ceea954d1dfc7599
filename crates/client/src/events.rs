//! The Events of a source.

use jiff::Timestamp;
use mooring_api::GitSource;
use mooring_cluster::{Query, Resource};
use mooring_core::object::Object;
use mooring_core::observed::Detail;
use serde_json::Value;

use crate::error::Result;
use crate::{Session, id_of};

/// Something that happened to a source.
#[derive(Clone, Debug)]
pub struct Event {
    /// When it was last seen.
    pub time: Timestamp,
    /// True for an Event of type `Warning`.
    pub is_warning: bool,
    /// The Event's reason, such as `Pruned`.
    pub reason: String,
    /// The Event's message.
    pub message: String,
}

impl Session {
    /// The Events that the cluster still has, the newest first.
    pub async fn events(&self, source: &GitSource) -> Result<Vec<Event>> {
        let id = id_of(source);
        let mut events = Vec::new();
        let fields =
            vec![("involvedObject.kind", "GitSource".to_owned()), ("involvedObject.name", id.name.to_string())];
        let query = Query { namespace: id.namespace.to_string(), labels: None, fields };
        let each = |event: Value| {
            let time = ["/lastTimestamp", "/metadata/creationTimestamp"]
                .iter()
                .find_map(|pointer| event.text(pointer).parse().ok());
            events.push(Event {
                time: time.unwrap_or_default(),
                is_warning: event["type"] == "Warning",
                reason: event.text("/reason").to_owned(),
                message: event.text("/message").to_owned(),
            });
        };
        self.shared.cluster.list(&Resource::well_known("v1", "Event", "events"), &query, Detail::Whole, each).await?;
        // The server lists them by name, which is their order within one second. The stable sort keeps that.
        events.sort_by_key(|event| event.time);
        events.reverse();
        Ok(events)
    }
}
