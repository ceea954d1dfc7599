//! Keeping one clone small. Each fetch adds a pack, and libgit2 never removes one.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git2::Repository;

use crate::GitError;

fn files(clone: &Path) -> Vec<PathBuf> {
    clone.join("objects/pack").read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

pub(crate) fn count(clone: &Path) -> usize {
    files(clone).len() / 2
}

/// Removes what a transfer that was killed has left.
pub(crate) fn remove_partial(clone: &Path) {
    files(clone).iter().filter(|file| file.extension().is_none()).for_each(|file| drop(std::fs::remove_file(file)));
}

/// Removes the refs of an earlier fetch of the whole history.
pub(crate) fn forget_history(repository: &Repository) -> Result<(), git2::Error> {
    repository.references_glob("refs/history/*")?.collect::<Vec<_>>().into_iter().try_for_each(|found| found?.delete())
}

/// Writes one pack with the fetched tips and `commits`, without their parents, and removes the others.
pub(crate) fn compact(repository: &Repository, commits: &[String]) -> Result<(), GitError> {
    let (old, folder) = (files(repository.path()), repository.path().join("objects/pack"));
    let pack = || {
        forget_history(repository)?;
        let mut kept: BTreeSet<_> =
            commits.iter().filter_map(|id| repository.find_commit_by_prefix(id).ok()).map(|c| c.id()).collect();
        let mut builder = repository.packbuilder()?;
        for tip in repository.references_glob("refs/fetched/*")? {
            let tip = tip?;
            tip.target().map(|tag| builder.insert_object(tag, None)).transpose()?;
            kept.insert(tip.peel_to_commit()?.id());
        }
        kept.iter().try_for_each(|commit| builder.insert_commit(*commit))?;
        builder.write(&folder, 0)?;
        Ok((kept, format!("pack-{}", builder.name()?.unwrap_or_default())))
    };
    let (kept, name) = pack().map_err(GitError::cache)?;
    std::fs::write(repository.path().join("shallow"), kept.iter().map(|id| format!("{id}\n")).collect::<String>())?;
    Ok(old
        .iter()
        .filter(|file| file.file_stem().is_none_or(|stem| *stem != *name))
        .try_for_each(std::fs::remove_file)?)
}
