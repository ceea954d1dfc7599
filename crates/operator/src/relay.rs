//! Forwards push webhooks to the other operator Pods. A webhook reaches only one Pod, which may be a standby or belong
//! to another shard.
//!
//! Pushes are announced in the annotations of one Lease. Repositories are hashed into 256 annotations, so the object
//! stays small. A hash collision costs only one needless listing of refs.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use jiff::Timestamp;
use mooring_core::mask::Mask;
use serde_json::{Value, json};

use crate::context::Context;
use crate::lease;

const NAME: &str = "mooring-pushes";
/// Appended to the annotations that this process writes, so that it can ignore its own announcements.
static PROCESS_ID: LazyLock<String> = LazyLock::new(|| format!("{:016x}", fastrand::u64(..)));

fn annotation_key(path: &str) -> String {
    format!("mooring.dev/push-{:.2}", blake3::hash(path.as_bytes()).to_hex().as_str())
}

/// Announces a push to the repositories with these paths.
pub(crate) async fn pass_on<'a>(context: &Context, paths: impl IntoIterator<Item = &'a str>) {
    let cluster = &context.unfenced;
    let id = lease::id(&context.shared.namespace, NAME);
    let resource = lease::resource();
    let mut note = lease::blank(&id);
    note["metadata"]["annotations"] = paths
        .into_iter()
        .map(|path| (annotation_key(path), json!(format!("{} {}", Timestamp::now(), *PROCESS_ID))))
        .collect();
    let result = match cluster.amend(&resource, &id, &note).await {
        Err(error) if error.is_not_found() => cluster.create(&resource, &note).await,
        result => result,
    };
    if let Err(error) = result {
        tracing::warn!(cause = error.show(&Mask::default()), "cannot tell the other operators of a push");
    }
}

/// Watches the Lease forever, and triggers a fetch for each push that another Pod announces.
pub(crate) async fn listen(context: Arc<Context>) {
    let mut watch = context.follow(lease::resource(), lease::id(&context.shared.namespace, NAME));
    let mut seen = BTreeMap::<String, Value>::new();
    loop {
        let note = watch.next().await.unwrap_or_default();
        let entries = note["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        let paths = context.triggers.paths();
        let is_own = |note: &Value| note.as_str().is_some_and(|note| note.ends_with(&*PROCESS_ID));
        let is_new = |annotation_key: String| {
            entries.get(&annotation_key) != seen.get(&annotation_key)
                && !entries.get(&annotation_key).is_some_and(is_own)
        };
        let pushed = paths.iter().filter(|path| is_new(annotation_key(path)));
        context.triggers.fire(pushed.map(String::as_str), Instant::now());
        seen = entries.into_iter().collect();
    }
}
