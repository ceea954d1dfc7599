//! Keeping the whole cache within its size.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::Cache;

/// A clone that no source holds a commit of goes after this long without use.
const UNUSED: Duration = Duration::from_hours(1);
const PACE: Duration = Duration::from_secs(5);

fn size_of(path: &Path) -> u64 {
    let size = |entry: std::fs::DirEntry| {
        entry.metadata().map_or(0, |found| if found.is_dir() { size_of(&entry.path()) } else { found.len() })
    };
    path.read_dir().into_iter().flatten().flatten().map(size).sum()
}

impl Cache {
    /// For ever: removes the clones that are no longer used, and beyond `limit` bytes those used longest ago.
    pub async fn keep_within(&self, limit: u64) {
        loop {
            let _ = tokio::time::timeout(UNUSED, self.shared.grown.notified()).await;
            self.sweep(limit).await;
            tokio::time::sleep(PACE).await;
        }
    }

    async fn sweep(&self, limit: u64) {
        let folder = self.shared.folder.clone();
        let measure = move || {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            Vec::from_iter(
                entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), size_of(&entry.path()))),
            )
        };
        let sizes = tokio::task::spawn_blocking(measure).await.unwrap_or_default();
        let mut total: u64 = sizes.iter().map(|(_, size)| size).sum();
        let mut clones: Vec<_> = sizes.into_iter().map(|(key, size)| (self.local(key), size)).collect();
        // Each commit that somebody holds adds to these two references.
        let is_held = |local: &Arc<_>| Arc::strong_count(local) > 2;
        clones.sort_by_cached_key(|(local, _)| (is_held(local), *local.used.lock()));
        for (local, size) in clones {
            let is_unused = !is_held(&local) && local.used.lock().elapsed() > UNUSED;
            let Some(_turn) = local.turn.try_lock().ok().filter(|_| is_unused || total > limit) else { continue };
            if is_held(&local) {
                tracing::warn!("a clone in use is removed to make room, and will be fetched again; raise --cache-size");
            }
            local.remove().await;
            total -= size;
        }
        self.shared
            .clones
            .lock()
            .retain(|_, local| Arc::strong_count(local) > 1 || local.used.lock().elapsed() < UNUSED);
    }
}
